"""Reading GeoTIFFs and patches, and the measures of a map."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_fscore_support

from byre.errors import ByreError
from byre.images import metrics, scaling
from byre.images.reading import load_examples
from byre.images.scaling import Scaling
from support.pictures import BANDS, unet, write_scene, write_tiff

TASK = unet().task


def test_bands_are_found_by_name_and_patches_read_as_their_geotiff(extra, tmp_path):
    bands, mask = write_scene(tmp_path / "plain", "a")
    plain = load_examples(TASK, tmp_path / "plain")
    assert plain.counts().sum() == np.count_nonzero(mask)
    names = [name.replace("B0", "b") for name in BANDS[::-1]]
    write_tiff(tmp_path / "other/a.TIF", np.concatenate([bands[::-1], bands[:1]]), [*names, "SCL"])
    write_tiff(tmp_path / "other/a_mask.tif", np.where(mask, mask, -9999.0)[None], nodata=-9999)
    np.savez(tmp_path / "a.npz", images=bands[None], labels=mask[None], district=["Baran"])
    for path in (tmp_path / "other", tmp_path / "a.npz", tmp_path / "plain/a_s2.tif"):
        found = load_examples(TASK, path)
        assert np.array_equal(found.inputs, plain.inputs, equal_nan=True)
        assert np.array_equal(found.labels, plain.labels)
    assert set(load_examples(TASK, tmp_path / "a.npz").places["district"]) == {"Baran"}


def test_a_pixel_with_no_data_has_no_label(extra, tmp_path):
    bands, mask = write_scene(tmp_path, "a")
    bands[3, :20] = 65535
    write_tiff(tmp_path / "a_s2.tif", bands, BANDS, nodata=65535)
    assert load_examples(TASK, tmp_path).counts().sum() == np.count_nonzero(mask[20:])


FAULTS = {
    "a_s2.tif lacks the band B12": lambda at, bands, mask: write_tiff(
        at / "a_s2.tif", bands[:-1], BANDS[:-1]
    ),
    "has 8 bands and names none": lambda at, bands, mask: write_tiff(at / "a_s2.tif", bands[:-1]),
    "another grid .* 0.50 pixels off": lambda at, bands, mask: write_tiff(
        at / "a_labels.tif", mask, west=500_005
    ),
    "another grid .* EPSG:32643": lambda at, bands, mask: write_tiff(
        at / "a_labels.tif", mask, crs="EPSG:32643"
    ),
    "another grid .* 45 by 44": lambda at, bands, mask: write_tiff(at / "a_labels.tif", mask[:, 1:]),
    "crop number 7": lambda at, bands, mask: write_tiff(at / "a_labels.tif", mask * 0 + 7),
    "no labelled pixel": lambda at, bands, mask: write_tiff(at / "a_labels.tif", mask * 0),
    "a_s2.tif has no mask": lambda at, bands, mask: (at / "a_labels.tif").unlink(),
    "a_s2.tif is not a whole GeoTIFF": lambda at, bands, mask: (at / "a_s2.tif").write_bytes(b"II*\0"),
    "not a whole .npz": lambda at, bands, mask: (at / "b.npz").write_bytes(b"PK\3\4"),
    "on the grid of `images`": lambda at, bands, mask: np.savez(
        at / "b.npz", images=bands[None], labels=mask[:, 1:]
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(extra, tmp_path, message):
    bands, mask = write_scene(tmp_path, "a")
    FAULTS[message](tmp_path, bands, mask[None])
    with pytest.raises(ByreError, match=message):
        load_examples(TASK, tmp_path)


@pytest.mark.parametrize("typical", [0.15, 50, 1500])
def test_bands_are_located_in_any_units_through_noise(typical):
    rng = np.random.default_rng(0)
    tiles = scaling.logarithms(typical * 2 ** rng.normal([0, 1], 0.3, (2000, 2, 2, 2)))
    found = Scaling.locate(scaling.histogram(tiles) + rng.normal(0, 15, 2 * scaling.BINS), 15)
    assert found.centre == pytest.approx(np.log2(typical) + np.array([0, 1]), abs=0.1)
    assert found.times_off(tiles) is None and found.times_off(tiles + 5) == pytest.approx(32, rel=0.1)


@given(st.integers(0, 999))
def test_the_measures_are_scikit_learns(seed):
    truth, decided = np.random.default_rng(seed).integers(-1, 4, (2, 60))
    ours, known = metrics.measure(truth, decided, 5, background=0), truth >= 0

    def theirs(average, labels=(0, 1, 2, 3)):
        return precision_recall_fscore_support(
            truth[known], decided[known], labels=labels, average=average, zero_division=0
        )

    assert [ours[key] for key in ("precision", "recall", "f1_weighted")] == pytest.approx(
        theirs("weighted")[:3]
    )
    assert ours["f1_macro"] == pytest.approx(theirs("macro")[2])
    assert ours["f1_weighted_no_background"] == pytest.approx(theirs("weighted", (1, 2, 3))[2])
    assert metrics.measure(truth, decided, 5)["f1_weighted_no_background"] is None
