"""The integer learners against a reference in floats."""

from array import array

import numpy as np
import pytest
from scipy.special import softmax

from byre.windowed.learning.scaling import Head
from byre_node.kernels.attention import WEIGHT
from byre_node.kernels.readings import MISSING
from byre_node.kernels.trees import CERTAIN, RESIDUAL
from byre_node.windowed.learners.attention import BOOST, row_width
from support.rig import Farm, small_task

FEATURES = ["channels.temp.features=['mean', 'std', 'p90']", "channels.ph.features=['mean', 'iqr']"]
MODELS = {
    "stumps": ["model.depth=1"],
    "deep": ["model.depth=4", "model.trees=100"],
    "classes": ["targets.ill.classes=['a', 'b', 'c']", "model.depth=3"],
    "attention": ["model.kind=attention", "model.hidden=9", "model.trees=64"],
}


class Reference:
    def __init__(self, compiled, features):
        self.task = task = compiled.node
        self.depth, self.outputs, _, *starts = task.shape
        missing = np.array(features) == MISSING
        self.levels = np.where(missing, 64, np.clip(64 + (np.array(features) - 16384) * 16 // 4096, 0, 127))
        self.present = np.bincount(task.modalities, ~missing) > 0
        tests = np.array(task.tests).reshape(-1, 4)
        cuts = np.frombuffer(bytes(task.cuts), np.uint8).reshape(-1, 4, 4)
        leaf = ((self.levels[tests][:, :, None] >= cuts) << np.arange(4)[:, None]).sum(axis=1).ravel()
        self.hot = np.eye(1 << self.depth)[leaf]
        self.modality = np.repeat(np.arange(len(starts) - 1), 4 * np.diff(starts))
        self.step = Head.blank(compiled).leaf_step

    def logits(self, parameters):
        leaves, network = np.split(parameters, [self.outputs * self.hot.size])
        trees = (leaves.reshape(self.outputs, *self.hot.shape) * self.hot).sum(axis=2) * self.step
        weights = self.present.astype(float)
        if self.task.hidden:
            first, second = np.split(network / WEIGHT, [self.task.hidden * row_width(self.task.features)])
            inputs = np.r_[self.levels - 64, 63] / 64
            hidden = np.clip(first.reshape(self.task.hidden, -1)[:, : len(inputs)] @ inputs, 0, 127 / 64)
            scores = second.reshape(len(weights), -1)[:, : len(hidden) + 1] @ np.r_[hidden, 1]
            weights = softmax(np.where(self.present, scores, -np.inf)) * self.present.sum()
        logits = trees @ weights[self.modality]
        return np.r_[0, logits] if self.outputs == 1 else logits

    def direction(self, parameters, label):
        """Of the label's log-probability, for a leaf in logits and a weight in ones."""

        def likelihood(change):
            return np.log(softmax(self.logits(parameters + change))[label])

        slopes = (
            np.array([likelihood(row) - likelihood(-row) for row in 1e-3 * np.eye(len(parameters))]) / 2e-3
        )
        leaves = self.outputs * self.hot.size
        return np.r_[slopes[:leaves] / self.step, slopes[leaves:] * WEIGHT * BOOST]


def cases(folder, name, count):
    compiled, rng = small_task(*FEATURES, *MODELS[name]), np.random.default_rng(1)
    parameters = rng.integers(-25, 25, compiled.node.parameters)
    learner = Farm(compiled, folder).give_model(parameters).node.learner
    for i in range(count):
        features = rng.integers(0, 32768, 5)
        features[[[], [1], [3, 4], [0, 1, 2]][i % 4]] = MISSING  # a feature, or a whole sensor
        yield learner, array("H", features.tolist()), Reference(compiled, features), parameters.astype(float)


@pytest.mark.parametrize("name", MODELS)
def test_probabilities(tmp_path, name):
    for learner, features, reference, parameters in cases(tmp_path, name, 60):
        best = learner.score(features, 0)
        expected = softmax(reference.logits(parameters))
        assert np.array(learner.probabilities) / CERTAIN == pytest.approx(
            expected, abs=0.012 if name == "attention" else 0.002
        )
        assert expected[best] > expected.max() - 0.01


@pytest.mark.parametrize("name", ["stumps", "classes", "attention"])
def test_gradients(tmp_path, name):
    for i, (learner, features, reference, parameters) in enumerate(cases(tmp_path, name, 8)):
        sums = array("H", [32768] * len(parameters))
        learner.learn(features, 0, i % 2, 255, 0, 20 * RESIDUAL, sums)
        found, expected = (np.array(sums) - 32768.0) / RESIDUAL, reference.direction(parameters, i % 2)
        assert np.linalg.norm(found - expected) < 0.06 * np.linalg.norm(expected) + 0.05


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("clip", [4, 64, 256])
def test_no_gradient_passes_its_clip(tmp_path, name, clip):
    norms = []
    for turn, (learner, features, _, parameters) in enumerate(cases(tmp_path, name, 101)):
        sums = array("H", [32768] * len(parameters))
        learner.learn(features, 0, turn % 2, 255, turn // 3, clip, sums)
        norms.append(np.sum((np.array(sums) - 32768.0) ** 2) / learner.norm_squared(clip))
    assert max(norms) <= 1
    assert clip > 64 or max(norms) > 0.45, "the bound is far looser than it need be"


def test_a_window_with_no_sensor_has_no_score(tmp_path):
    learner = Farm(small_task(), tmp_path).give_model().node.learner
    assert learner.score(array("H", [MISSING, MISSING]), 0) == -1


def test_sums_saturate_and_never_wrap(tmp_path):
    learner = Farm(small_task(), tmp_path).give_model().node.learner
    for label, start in ((1, 65530), (0, 5)):
        sums = array("H", [start] * 64)
        learner.learn(array("H", [9000, 20000]), 0, label, 255, 0, 128, sums)
        assert set(sums) == {start, 65535 * label}


@pytest.mark.parametrize("name", ["deep", "classes"])
def test_drivers_add_up_to_the_distance_from_an_ordinary_window(tmp_path, name):
    for learner, features, reference, parameters in cases(tmp_path, name, 20):
        best, drivers = learner.score(features, 0), bytearray(4)
        learner.explain(best, drivers)
        ordinary = Reference(
            small_task(*FEATURES, *MODELS[name]), np.where(np.array(features) == MISSING, MISSING, 16384)
        )
        rise = (reference.logits(parameters) - ordinary.logits(parameters))[best if name == "classes" else 1]
        assert (drivers[2] + drivers[3] - 256) / 16 == pytest.approx(rise, abs=0.15)


def test_the_driver_named_is_the_feature_that_raised_the_score(tmp_path):
    compiled = small_task(*FEATURES, "model.depth=1", "model.trees=40")
    rising = np.repeat(np.array(compiled.node.tests[::4]) == 3, 8) * np.tile([0, 20], 40)
    learner, drivers = Farm(compiled, tmp_path).give_model(rising).node.learner, bytearray(4)
    learner.explain(learner.score(array("H", [30000] * 5), 0), drivers)
    assert (drivers[0], drivers[1], drivers[2]) == (3, 255, 128)
    assert drivers[3] > 128
