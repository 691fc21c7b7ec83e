"""A head on a frozen backbone, and each node's own correction. The backbone here is tiny and untrained."""

import os
import struct
import time
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image

from byre.errors import ByreError
from byre.images import missing_extra, wire
from byre.images.noise import Noise
from byre.images.wire import Kind
from byre.task import compile_task, load_task
from byre_emulation.images import synthetic
from byre_node import frames
from support import require
from support.pictures import CLASSES, OFF, cnn, unet, write_leaves


@pytest.fixture(scope="module")
def backbones(tmp_path_factory):
    """Folders of one name: two transformers with different weights, and a convolutional network."""
    require(missing_extra(pretrained=True))
    import torch
    import transformers as hub

    torch.manual_seed(0)
    small = hub.Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, patch_size=28)
    wide = hub.ResNetConfig(embedding_size=4, hidden_sizes=[8, 48], depths=[1, 1], layer_type="basic")
    folders = [tmp_path_factory.mktemp("backbone") / "tiny" for _ in range(3)]
    for folder, config in zip(folders, (small, small, wide), strict=True):
        hub.AutoModel.from_config(config).save_pretrained(folder)
    return folders


def head(backbone, *settings):
    shape = f"images.classes={list(CLASSES)}", "images.size=16", "model.features=24", "strategy.rounds=8"
    return compile_task(load_task("rice-leaf", [f"model.backbone='{backbone}'", *shape, *settings]))


def trained(compiled, training, test):
    from byre.images.scoring import evaluate
    from byre_emulation.images.federation import federate

    campaign = federate(compiled, training)
    return campaign, evaluate(compiled, campaign.outcome, test)["accuracy"]


@pytest.mark.parametrize(("backbone", "settings"), [(0, ()), (2, (OFF,)), (0, (OFF, "strategy.name=fedavg"))])
def test_a_head_learns(backbones, backbone, settings):
    compiled = head(backbones[backbone], *settings)
    training, test = synthetic.examples(compiled.task, 160).split()
    campaign, accuracy = trained(compiled, training.dealt([1] * 3), test)
    assert accuracy > 0.8 and (settings or 7.9 < campaign.epsilon <= 8)


def test_the_heads_noise_fits_what_one_image_can_do(backbones):
    from byre.images.learner import Learner

    compiled, rng = head(backbones[0]), np.random.default_rng(0)
    learner, noise = Learner(compiled), Noise(bytes(32), b"")
    learner.rescale(replace(learner.scaling, bias=np.zeros(3)).pack())
    told = []
    noise.add = lambda sums, sensitivity, cost: told.append(sensitivity) or sums
    features = learner.encoded(rng.integers(0, 256, (20, 16, 16, 3), np.uint8))
    assert np.linalg.norm(features, axis=1) == pytest.approx(1)  # as the noise on their mean assumes
    moves = []
    for scale in (0, 1):
        learner.offsets = rng.uniform(-scale, scale, compiled.weights).astype(np.float32)
        for one in features[:, None]:
            sums = [
                learner.head_gradient(each, np.array([label]), noise, 1)
                for each in (one, -one)
                for label in (0, 1)
            ]
            moves += [np.linalg.norm(first - second) for first in sums for second in sums]
    assert 0.95 * told[0] < max(moves) <= told[0] * 1.0001


def test_a_backbone_that_is_absent_or_differs_is_refused(backbones, tmp_path):
    from byre.images.learner import Learner

    compiled = head(backbones[0], OFF)
    examples = synthetic.examples(compiled.task, 30).dealt([1])
    outcome = trained(compiled, examples, examples)[0].outcome
    with pytest.raises(ByreError, match="trained with other weights"):
        Learner.trained(head(backbones[1], OFF), outcome)
    with pytest.raises(ByreError, match=r"has no \.safetensors file.*model\.backbone"):
        Learner(head(tmp_path))


def test_the_default_backbone_names_real_leaves(data_dir):
    require(missing_extra(pretrained=True))
    from byre.images.reading import images

    compiled = compile_task(load_task("rice-leaf", [OFF, "images.size=112", "strategy.rounds=10"]))
    training, test = images.load(compiled.task, data_dir / "rice-leaf", print, most=110).split(0.3)
    assert trained(compiled, training.dealt([1] * 2), test)[1] > 0.8


def test_a_crop_map_is_never_worse_than_the_nodes_own_mix(extra):
    from byre.images import own, scaling
    from byre.images.learner import Learner

    compiled = unet()
    training, test = synthetic.examples(compiled.task, 360).split()
    learner, known = Learner(compiled), test.labels >= 0  # untrained, as noise may leave it
    learner.scaling = scaling.Scaling.locate(scaling.histogram(training.inputs), 0)
    found = own.correct(learner, training).predict(test.inputs).argmax(-1)
    assert np.mean((found == test.labels)[known]) > 0.8
    # Where the bands say nothing of the crop, the map is the commonest one.
    muddled = replace(training, inputs=np.random.default_rng(0).permutation(training.inputs))
    found = own.correct(learner, muddled).predict(test.inputs).argmax(-1)
    assert set(found.ravel()) == {training.counts().argmax()}


def test_a_farm_still_hears_of_a_disease_that_it_has_never_had(backbones):
    from byre.images import own
    from byre.images.learner import Learner

    compiled = head(backbones[0], OFF)
    training, test = synthetic.examples(compiled.task, 160).split()
    learner = Learner.trained(compiled, trained(compiled, training.dealt([1]), test)[0].outcome)
    # This farm uses the first two names the other way round, so the shared model is of little use to it.
    swapped = [replace(part, labels=np.array([1, 0, 2], np.int16)[part.labels]) for part in (training, test)]
    found = own.correct(learner, swapped[0][swapped[0].labels < 2]).predict(test.inputs).argmax(-1)
    assert all(np.mean(found[swapped[1].labels == label] == label) > 0.7 for label in range(3))


def test_a_replaced_gateway_spends_no_old_picture_again(extra, tmp_path):
    from byre.images.gateway import Watcher
    from byre.images.node import Node

    compiled, floor_s = cnn("privacy.epsilon=100"), int(time.time()) - 1000
    node = Node(compiled, compiled.permissions(), tmp_path / "data", lambda: bytes(32))
    watcher, labelled = Watcher(node, tmp_path, tmp_path / "scores", print, floor_s), tmp_path / "labelled"

    def fresh_after_adding(round_, count, written_s, taken=None):
        for file in write_leaves(labelled, count, round_).glob(f"*/{round_}-*.png"):
            if taken:
                exif = Image.Exif()
                exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: taken}
                Image.open(file).copy().save(file, exif=exif)
            os.utime(file, (written_s, written_s))
        watcher.look()
        body = struct.pack(frames.ASK_FORMAT, Kind.CENSUS, round_, *[compiled.budget] * 2, 0, 400)
        request = frames.encode(frames.ASK, compiled.id, body, round_ << 8, node.model.draft_version)
        reply = frames.Frame(node.receive(frames.Frame(request)))
        return round(wire.unpack_floats(bytes(reply.body), 3).sum()) if reply.kind == frames.REPLY else 0

    assert fresh_after_adding(1, 9, floor_s + 10) == 0  # copied in, and so dated today
    assert fresh_after_adding(2, 9, floor_s - 10) == 0
    assert fresh_after_adding(3, 9, floor_s + 10, "2020:01:02 03:04:05") == 0
    assert fresh_after_adding(4, 6, floor_s + 10) == 6
