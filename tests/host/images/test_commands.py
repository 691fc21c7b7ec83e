"""`byre fleet`, `score` and `gateway` on images and scenes, over a real broker."""

import json

import numpy as np
import pandas as pd
import pytest

from byre.errors import ByreError
from byre.report.runs import Run
from support import byre
from support.pictures import BANDS, OFF, SMALL_CNN, SMALL_UNET, flags, write_leaves, write_scene, write_tiff


def test_class_folders_train_through_lost_messages_and_are_scored(extra, tmp_path):
    classes, run = ("rust", "=mildew", "sound"), tmp_path / "run"
    data, new = (
        write_leaves(tmp_path / name, 120, seed, classes) for seed, name in enumerate(("data", "new"))
    )
    options = *flags(*SMALL_CNN, OFF), "--holdout", "--seed", 1, "--fault", "loss=0.03"
    assert (
        "none of the task's classes"
        in byre("fleet", "rice-leaf-cnn", "--data", data, "--out", run, *options).stderr
    )
    report = json.loads((run / "report.json").read_text())
    assert (report["rounds"], len(report["nodes"]), report["privacy"]) == (6, 3, None)
    assert report["evaluation"]["accuracy"] > 0.8
    byre("score", run, "--data", new, "--out", tmp_path / "pred.csv")
    scored = pd.read_csv(tmp_path / "pred.csv")
    assert list(scored["row"]) == list(range(120)) and "'=mildew" in set(scored["disease"])
    assert np.mean(scored["disease"] == scored["file"].str.split("/").str[0]) > 0.8


def test_the_default_is_private(extra, tmp_path):
    for seed, farm in enumerate(("hill", "vale")):
        write_leaves(tmp_path / "data" / farm, 30, seed)
    byre("fleet", "rice-leaf-cnn", "--data", tmp_path / "data", "--out", tmp_path / "run", *flags(*SMALL_CNN))
    report = json.loads((tmp_path / "run/report.json").read_text())
    assert list(report["nodes"]) == ["hill", "vale"] and 7.9 < report["privacy"]["epsilon"] <= 8
    assert report["bytes"]["uplink_per_round"] < 420


@pytest.fixture(scope="module")
def mapped(extra, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    for seed in range(6):
        write_scene(folder / "data", f"00{seed}", seed)
    (folder / "data/chips.csv").write_text(
        "chip_id,district\n" + "".join(f"00{n},d{n % 2}\n" for n in range(6))
    )
    byre(
        "fleet",
        "crop-map",
        "--data",
        folder / "data",
        "--out",
        folder / "run",
        "--seed",
        1,
        *flags(*SMALL_UNET, OFF),
    )
    return folder / "run"


def test_a_scored_geotiff_comes_back_as_a_map_on_its_grid(mapped, tmp_path):
    import rasterio

    assert list(Run.open(mapped).nodes) == ["d0", "d1"]
    bands, mask = write_scene(tmp_path, "new", 9, size=61)
    bands[:, :5] = 0
    write_tiff(tmp_path / "new_s2.tif", bands, BANDS, west=612_340)
    byre("score", mapped, "--data", tmp_path / "new_s2.tif", "--out", tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as found, rasterio.open(tmp_path / "new_s2.tif") as scene:
        assert (found.crs, found.transform, found.shape) == (scene.crs, scene.transform, scene.shape)
        assert found.nodata == 0 and found.tags(1)["CLASS_36"] == "rice"
        crops = found.read(1)
    assert not crops[:5].any() and crops[5:].all()
    assert np.mean((crops == mask)[5:][mask[5:] > 0]) > 0.8


def test_strips_patches_and_other_units(mapped, tmp_path, monkeypatch):
    import rasterio

    from byre_emulation.images.scoring import Scorer

    scorer, (bands, _) = Scorer(Run.open(mapped), lambda *_: None), write_scene(tmp_path / "in", "new", 9)
    np.savez(tmp_path / "in/pack.npz", images=bands[None])
    monkeypatch.setattr("byre.images.scoring._PIXELS_AT_ONCE", 1)
    scorer.score(tmp_path / "in", tmp_path / "pred.csv")
    patches, scene = pd.read_csv(tmp_path / "pred.csv")["map"]
    with rasterio.open(scene) as found, np.load(patches) as whole:
        assert np.mean(found.read(1) == whole["labels"][0]) > 0.999

    with pytest.raises(ByreError, match="one of the --data files"):
        scorer.score(tmp_path / "in/new_s2.tif", tmp_path / "in/new_labels.tif")
    with pytest.raises(ByreError, match="export it in the same units"):
        scorer.score(write_tiff(tmp_path / "r.tif", bands / 10000, BANDS), tmp_path / "map.tif")
    assert not list(tmp_path.glob("*map.tif"))
