"""How much memory is free."""

from contextlib import suppress
from pathlib import Path

import psutil

_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For versions 2 and 1 of Linux's control groups: the limit, the use, and the use that is cache.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def free_memory() -> int:
    """Return the bytes that are free on the machine, and within any container's limit."""
    free = psutil.virtual_memory().available
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controller, path = line.split(":", 2)
        if controller in _CGROUP_FILES:
            limit, use, cache = _CGROUP_FILES[controller]
            own = Path(path.lstrip("/"))
            for group in (_CGROUP_ROOT / controller / part for part in (own, *own.parents)):
                with suppress(OSError, ValueError):  # no such group here, or no limit on it
                    room = int((group / limit).read_text()) - int((group / use).read_text())
                    counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                    free = min(free, room + int(counts.get(cache, 0)))
    return free
