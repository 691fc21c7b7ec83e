"""Small tasks, and synthetic images and GeoTIFFs on disk, for the tests of networks."""

import numpy as np
from PIL import Image

from byre.images import missing_extra
from byre.task import compile_task, load_task
from byre_emulation.images import synthetic
from support import require

CLASSES = ("blast", "blight", "tungro")
BANDS = ("B02", "B03", "B04", "B05", "B06", "B07", "B08", "B11", "B12")
CROPS = np.array([1, 2, 36, 0])  # the last is for no label
SMALL_CNN = (
    f"images.classes={list(CLASSES)}",
    "images.size=16",
    "model.widths=[8,8]",
    "model.dense=16",
    "training.epochs=2",
    "training.learning_rate=0.01",
    "strategy.rounds=6",
    "strategy.uplink_bytes=400",
    "strategy.momentum=0",
    "table.deal=3",
)
SMALL_UNET = (
    "model.widths=[8,8]",
    "training.epochs=2",
    "training.batch=8",
    "training.learning_rate=0.01",
    "strategy.rounds=8",
    "strategy.momentum=0",
)
OFF = "privacy.epsilon=off"


def needs_extra():
    require(missing_extra())


def cnn(*settings):
    return compile_task(load_task("rice-leaf-cnn", [*SMALL_CNN, *settings]))


def unet(*settings):
    return compile_task(load_task("crop-map", [*SMALL_UNET, *settings]))


def flags(*settings):
    return [word for setting in settings for word in ("--set", setting)]


def write_leaves(folder, count=90, seed=0, classes=CLASSES):
    for at, (pixels, label) in enumerate(zip(*synthetic.leaves(count, len(classes), 24, seed), strict=True)):
        (folder / classes[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / classes[label] / f"{seed}-{at:03}.png")
    return folder


def write_tiff(path, bands, names=None, west=500_000, crs="EPSG:32644", **options):
    import rasterio

    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = bands.shape
    grid = rasterio.Affine(10, 0, west, 0, -10, 3_000_000)
    with rasterio.open(path, "w", "GTiff", width, height, count, crs, grid, bands.dtype, **options) as file:
        file.write(bands)
        if names:
            file.descriptions = names
    return path


def write_scene(folder, name, seed=0, size=45):
    """Returns its bands and its mask. The size is no multiple of a tile's."""
    bands, labels = synthetic.scene(len(BANDS), 3, size, seed)
    mask = CROPS[labels].astype(np.uint8)
    write_tiff(folder / f"{name}_s2.tif", bands, BANDS)
    write_tiff(folder / f"{name}_labels.tif", mask[None])
    return bands, mask
