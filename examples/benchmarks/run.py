"""Time skrd beside its peers: python examples/benchmarks/run.py [section ...]

Needs the `bench` extra, a C++ compiler, SKRD_DATA, and an otherwise idle machine.
"""

import argparse
import platform
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import accuracy
import classifiers
import fits
import rollouts
import scaling
import streaming
import torch
import written

SECTIONS = {
    "accuracy": accuracy.warm,
    "sizes": accuracy.sizes,
    "walls": accuracy.walls,
    "first": accuracy.cold,
    "rollouts": rollouts.warm,
    "cliffs": rollouts.cliffs,
    "cold": rollouts.cold,
    "fits": fits.speed,
    "weak": fits.weak,
    "weak_spiral": fits.weak_spiral,
    "spiral": fits.spiral,
    "hard": fits.hard_jobs,
    "written": written.simulated,
    "real": written.real,
    "pairs": classifiers.pairs,
    "ten": classifiers.ten_classes,
    "scaling": scaling.sizes,
    "movies": scaling.movies,
    "forecasts": scaling.forecasts,
    "solves": scaling.solves,
    "others": scaling.others,
    "classifier": scaling.classifier,
    "memmap": scaling.memory_map,
    "noisy_memmap": streaming.memory_map,
    "dask": streaming.dask_array,
    "cluster": streaming.cluster,
    "search": scaling.search,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    names = parser.parse_args().sections or SECTIONS
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(unknown)}")
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(
        platform.machine(),
        f"{torch.get_num_threads()} threads",
        device,
        torch.__version__,
        sep=", ",
    )
    for name in names:
        print(f"\n## {name}")
        for row in SECTIONS[name]():
            print(*row, sep=" | ", flush=True)
