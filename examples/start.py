"""Set up skrd in .venv, then run its demonstration or its tests. Needs only Python 3.11+."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TORCH = "torch==2.13.0"  # the release that the manual's figures were measured with
JOBS = {
    "demo": ("plot", ["skrd"]),
    "test": ("test", ["pytest", "-n", "2", str(ROOT / "tests"), str(ROOT / "skrd")]),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("job", choices=JOBS)
extra, command = JOBS[parser.parse_args().job]

python = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
if not python.exists():
    venv.create(ROOT / ".venv", with_pip=True)
for requirement in ([TORCH], ["--editable", f"{ROOT}[{extra}]"]):
    subprocess.run([python, "-m", "pip", "install", "--quiet", *requirement], check=True)
sys.exit(subprocess.run([python, "-m", *command], check=False).returncode)
