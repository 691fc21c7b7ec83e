"""The integer features against NumPy's."""

from array import array

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from byre.task import compile_task, load_task
from byre_node.kernels.readings import BAD, MISSING
from byre_node.windowed.sensing.burst import BURST_ZERO, Burst
from support.rig import Farm, small_task

STATISTICS = ["mean", "latest", "recent", "change", "median", "p10", "p90", "std", "range", "iqr"]


def farm_with(folder, channel, *overrides):
    channels = f"channels={{x = {{range = [0, 32767], {channel}}}}}"
    return Farm(small_task(channels, *overrides), folder).give_model()


def features(farm):
    names = [feature.name.removeprefix("x.") for feature in farm.compiled.features]
    return dict(zip(names, farm.node.pipeline.window, strict=True))


def unlog(level):
    return (1024 + level % 1024) * 2.0 ** (level // 1024 - 10) - 1


@settings(max_examples=150)
@given(st.lists(st.none() | st.integers(0, 32767), min_size=1, max_size=30), st.integers(2, 14))
def test_statistics_match_numpy(tmp_path_factory, readings, size):
    overrides = f"window.size={size}", "window.min_readings=1"
    farm = farm_with(tmp_path_factory.mktemp("node"), f"features = {STATISTICS}", *overrides)
    scored = [farm.take(slot, **({} if x is None else {"x": x})) for slot, x in enumerate(readings)]
    window = np.array(readings[-size:], dtype=float)
    present = window[~np.isnan(window)]
    assert scored[-1] == bool(len(present))
    if not len(present):
        return
    recent = window[-max(1, size // 3) :]
    levels = {
        "mean": present.mean(),
        "latest": window[-1],
        "recent": np.nanmean(recent) if np.isfinite(recent).any() else np.nan,
        "change": (window[-1] - np.median(present[:-1])) / 2 + 16384 if len(present) > 1 else np.nan,
        "median": np.median(present),
        "p10": np.percentile(present, 10),
        "p90": np.percentile(present, 90),
    }
    found = features(farm)
    for name, expected in levels.items():
        assert found[name] == (MISSING if np.isnan(expected) else pytest.approx(expected, abs=1)), name
    if len(present) == 1:
        assert found["std"] == found["range"] == found["iqr"] == MISSING
    else:
        assert unlog(found["std"]) ** 0.5 == pytest.approx(present.std(), rel=0.01, abs=1)
        assert unlog(found["range"]) == pytest.approx(np.ptp(present), rel=0.002)
        quartiles = np.percentile(present, [25, 75])
        assert unlog(found["iqr"]) == pytest.approx(quartiles[1] - quartiles[0], rel=0.002, abs=1)


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.sampled_from([30, 300, 3000, 16000]), st.sampled_from([20, 50, 64, 200]))
def test_band_energies_match_numpy(tmp_path_factory, seed, amplitude, size):
    bands = "bands_hz = [[0.1, 1], [1, 2.5], [2.5, 5]]"
    farm = farm_with(tmp_path_factory.mktemp("node"), bands, "window.period=100ms", f"window.size={size}")
    samples = 16384 + np.random.default_rng(seed).integers(-amplitude, amplitude, size)
    farm.node.model.ready = False  # score the last alone
    for slot, x in enumerate(samples):
        farm.node.model.ready = slot == size - 1
        farm.take(slot, x=x)
    points = 1 << (size - 1).bit_length()
    hertz = np.abs(np.fft.fftfreq(points, 0.1))
    power = np.abs(np.fft.fft(samples - samples.mean(), points) / points) ** 2
    expected = [power[(hertz >= low) & (hertz < high)].sum() for low, high in ((0.1, 1), (1, 2.5), (2.5, 6))]
    assert [unlog(level) for level in features(farm).values()] == pytest.approx(expected, rel=0.02, abs=1.5)


def test_no_window_spans_a_gap(tmp_path):
    farm = farm_with(tmp_path, 'features = ["mean"]', "window.size=6", "window.max_gap=10min")
    assert [farm.take(slot, x=100) for slot in (0, 1, 2, 4)] == [False, False, True, True]
    assert [farm.take(slot, x=900) for slot in (7, 8, 9)] == [False, False, True]
    assert features(farm)["mean"] == 900


def test_jitter_parts_and_late_readings_find_their_slots(tmp_path):
    farm = farm_with(tmp_path, 'features = ["mean", "latest"]')
    for slot, x in ((0, 100), (1.3, 200), (2.8, None), (3.2, 400), (1.9, 300), (-50, 9000)):
        farm.take(slot, **({"x": x} if x else {}))
    farm.take(3)
    assert features(farm) == {"mean": 250, "latest": 400}


@pytest.mark.parametrize("free_bytes", [0, 72_000])
def test_each_animal_of_a_herd_on_flash_keeps_her_own_window(tmp_path, monkeypatch, free_bytes):
    monkeypatch.setattr("byre_node.memory.room_bytes", lambda: free_bytes)
    farm = farm_with(tmp_path, 'features = ["mean"]', "herd.max_animals=200", "table.subject=cow")
    order = np.random.default_rng(0)
    for slot in range(4):
        for cow in order.permutation(200):
            if farm.take(slot, f"cow {cow}", x=10 * cow + slot * 2) and slot == 3:
                assert features(farm)["mean"] == 10 * cow + 3
    assert len(list((tmp_path / "herd").glob("rows2-*"))) > 2
    assert not farm.take(4, "one too many", x=1)
    assert farm.alerts()[-1][1:3] == ("", "herd full")
    farm.take(40, "a newcomer", x=7)  # by now the others have gone quiet
    assert farm.take(41, "a newcomer", x=9)
    assert features(farm)["mean"] == 8


def test_a_barns_sensor_serves_every_animal(tmp_path):
    overrides = "herd.max_animals=3", "table.subject=cow", "channels.ph.scope=barn"
    farm = Farm(small_task(*overrides), tmp_path).give_model()
    for slot in range(4):
        farm.take(slot, "", ph=6.5)
        assert farm.take(slot, "daisy", temp=38) == (slot > 0)
    assert farm.compiled.channels["ph"].value(farm.node.pipeline.window[1]) == pytest.approx(6.5, abs=1e-3)


@pytest.mark.parametrize(("hertz", "band"), [(1.17, "rumination"), (1.95, "walking"), (4.69, "tremor")])
def test_a_burst_shows_its_band(hertz, band):
    compiled = compile_task(load_task("dairy-risk-paper"))
    wave = 200 * np.sin(2 * np.pi * hertz * np.arange(64) / 25)
    samples = np.rint([wave, wave / 2, np.full(64, 1000)]).astype(int) + BURST_ZERO
    values = array("H", [MISSING] * len(compiled.channels))
    Burst(compiled.node).derive(array("H", samples.ravel().tolist()), values)
    found = {name: channel.value(values[i]) for i, (name, channel) in enumerate(compiled.channels.items())}
    rms = 0.2 * (1.25 / 2) ** 0.5
    expected = {"rumination": 0, "walking": 0, "tremor": 0, "tilt_x": 0, "tilt_z": 1, "motion_z": 0}
    expected |= {band: rms, "activity_g": rms, "motion_x": 0.2 / 2**0.5, "rhythm": hertz}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.004)


def test_an_implausible_burst_is_a_fault():
    compiled = compile_task(load_task("dairy-risk-paper"))
    values = array("H", [MISSING] * len(compiled.channels))
    Burst(compiled.node).derive(array("H", [BURST_ZERO + 9000] * 192), values)
    assert values[list(compiled.channels).index("tilt_x")] == BAD
