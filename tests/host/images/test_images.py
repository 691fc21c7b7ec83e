"""Reading class folders. None of this needs PyTorch."""

import gzip
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from byre.errors import ByreError
from byre.images.reading import load_examples
from support.pictures import cnn, write_leaves

TASK = cnn().task


def test_every_size_and_mode_gives_the_same_picture(tmp_path):
    (folder := tmp_path / "blast").mkdir()
    upright = Image.fromarray(np.repeat([[40], [200]], [32, 32], axis=0).repeat(48, axis=1).astype(np.uint8))
    upright.save(folder / "a.png")
    upright.convert("RGBA").resize((300, 90)).save(folder / "b.PNG")
    upright.convert("P").save(folder / "c.gif")
    upright.convert("CMYK").save(folder / "d.jpg", quality=95)
    Image.fromarray(np.asarray(upright).astype(np.uint16) << 8).save(folder / "e.tif")
    exif = Image.Exif()
    exif[0x0112] = 6  # as a phone that is held upright saves it
    upright.transpose(Image.Transpose.ROTATE_90).save(folder / "f.jpeg", exif=exif, quality=95)
    for litter in ("._a.png", "Thumbs.db", "notes.txt"):
        (folder / litter).write_text("not an image")
    inputs = load_examples(TASK, tmp_path).inputs.astype(int)
    assert inputs.shape == (6, 16, 16, 3)
    assert np.abs(inputs - inputs[0]).max() < 12


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:200], lambda data: b"<html>"])
def test_an_unreadable_image_is_named(tmp_path, damage):
    path = next(write_leaves(tmp_path, 6).glob("blight/*"))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ByreError, match=f"blight/{path.name} is not a readable image"):
        load_examples(TASK, tmp_path)


def test_folders_above_the_classes_are_places(tmp_path):
    for seed, farm in enumerate(("north/hill", "north/vale", "south/hill")):
        write_leaves(tmp_path / farm, 6, seed)
    examples = load_examples(TASK, tmp_path)
    assert [(name, len(own)) for name, own in examples.at_level("province").by_node()] == [
        ("north", 12),
        ("south", 6),
    ]
    assert len(set(examples.places["farm"])) == 3
    write_leaves(tmp_path / "west", 6)
    with pytest.raises(ByreError, match="lies deeper than west/"):
        load_examples(TASK, tmp_path)


def test_a_zip_laid_out_as_warp_has_groups_and_a_test_part_but_no_farms(tmp_path):
    for part in ("train_crops", "test_crops"):
        write_leaves(tmp_path / "Warp-C" / part / "bottle", 4, classes=("bottle-blue", "bottle-milk"))
        write_leaves(tmp_path / "Warp-C" / part / "cans", 2, classes=("cans",))
    examples = load_examples(
        TASK, tmp_path / shutil.make_archive(tmp_path / "warp", "zip", tmp_path, "Warp-C")
    )
    assert examples.classes == ("bottle-blue", "bottle-milk", "cans") and not examples.places
    assert all("test_crops" in origin for origin in examples.split()[1].origins)


def test_idx_files(tmp_path):
    pixels = np.arange(3, dtype=np.uint8).repeat(784) * 100
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(
        gzip.compress(struct.pack(">II3B", 2049, 3, 7, 2, 7))
    )
    file = tmp_path / "train-images-idx3-ubyte.gz"
    file.write_bytes(gzip.compress(struct.pack(">4I", 2051, 3, 28, 28) + pixels.tobytes()))
    examples = load_examples(TASK, tmp_path)
    found = {
        int(image[0, 0, 0]): examples.classes[label]
        for image, label in zip(examples.inputs, examples.labels, strict=True)
    }
    assert found == {0: "7", 100: "2", 200: "7"}
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(ByreError, match="not a whole IDX file"):
        load_examples(TASK, tmp_path)


def test_folds_cover_each_example_once_and_shares_are_kept(tmp_path):
    examples = load_examples(TASK, write_leaves(tmp_path, 60))
    tested = np.concatenate([examples.split(0.2, fold)[1].origins for fold in range(5)])
    assert sorted(tested) == sorted(examples.origins)
    assert [len(own) for _, own in examples.dealt([1, 2, 3]).by_node()] == [10, 20, 30]


@pytest.mark.parametrize("command", [["fleet", "rice-leaf"], ["study", "fedlo"], ["study", "levels"]])
def test_without_the_extra_one_line_says_how_to_install_it(tmp_path, command):
    program = "import sys; sys.modules['torch'] = None; from byre_cli.main import main; sys.exit(main())"
    arguments = [*command, "--data", tmp_path, "--out", tmp_path / "out"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (
        1,
        1,
    ) and "pip install 'byre[gateway]'" in done.stderr
    assert not (tmp_path / "out").exists()
