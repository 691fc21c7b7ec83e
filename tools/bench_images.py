"""Held-out accuracy of the image examples, through `byre fleet` and `byre score` as a user runs them.

python tools/bench_images.py DATA rice-leaf|crop-map [--set key=value]...
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

_FOLDS = 5


def byre(*arguments: object) -> None:
    command = [sys.executable, "-m", "byre_cli", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def rice_leaf(data: Path, scratch: Path, options: list[str]) -> None:
    """Five folds, of every fifth image by name."""
    files, right = sorted((data / "rice-leaf").glob("*/*.png")), []
    for fold in range(_FOLDS):
        here = scratch / str(fold)
        for at, file in enumerate(files):
            folder = here / ("held" if at % _FOLDS == fold else "kept") / file.parent.name
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file.name)
        byre("fleet", "rice-leaf", "--data", here / "kept", "--out", here / "run", *options)
        byre("score", here / "run", "--data", here / "held", "--out", here / "pred.csv")
        scored = pd.read_csv(here / "pred.csv")
        right.append(scored["disease"] == scored["file"].str.split("/").str[0])
        print(f"fold {fold}: {right[-1].mean():.4f}", flush=True)
    print(f"all {len(files)} images: {pd.concat(right).mean():.4f}")


def crop_map(data: Path, scratch: Path, options: list[str]) -> None:
    """Every fourth chip is held out, and a node is a district."""
    with np.load(data / "sentinel2/patches64.npz") as file:
        arrays = dict(file)
    bands, held = arrays.pop("bands"), np.arange(len(arrays["images"])) % 4 == 0
    for name, part in (("kept", ~held), ("held", held)):
        np.savez(scratch / name, bands=bands, **{key: array[part] for key, array in arrays.items()})
    byre("fleet", "crop-map", "--data", scratch / "kept.npz", "--out", scratch / "run", *options)
    byre("score", scratch / "run", "--data", scratch / "held.npz", "--out", scratch / "maps.npz")
    maps, truth = np.load(scratch / "maps.npz")["labels"], arrays["labels"][held]
    commonest = np.zeros_like(truth)
    for district in np.unique(arrays["district"]):
        own = arrays["district"] == district
        commonest[own[held]] = 1 + np.bincount(arrays["labels"][own & ~held].ravel())[1:].argmax()
    for district in [*np.unique(arrays["district"]), "all"]:
        asked = (truth > 0) & ((arrays["district"][held] == district) | (district == "all"))[:, None, None]
        ours, simple = ((guess == truth)[asked].mean() for guess in (maps, commonest))
        print(f"{district}: {ours:.4f}; its commonest crop {simple:.4f}; {asked.sum():,} pixels")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("task", choices=("rice-leaf", "crop-map"))
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory(prefix="byre-bench-") as folder:
        measure = rice_leaf if arguments.task == "rice-leaf" else crop_map
        measure(arguments.data, Path(folder), ["--seed", "0", *options])
