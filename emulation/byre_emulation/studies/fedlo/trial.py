"""One run of one method."""

import logging
from functools import lru_cache
from typing import Any

import numpy as np

from byre.errors import ByreError
from byre.images.reading import images
from byre.images.reading.examples import Examples, refuse
from byre.images.shapes import Weights
from byre.images.task import Compiled
from byre.task import compile_task, load_task
from byre_emulation.images import synthetic
from byre_emulation.images.family import with_classes
from byre_emulation.studies.fedlo import plan
from byre_emulation.studies.fedlo.plan import Trial
from byre_emulation.studies.runner import Setup

FOLDS = 5
UP_SHARE, DOWN_SHARE = 6, 2  # Byre's budget: one byte for this many weights, to a node and round
_CURVE_IMAGES = 300


def task_for(setup: Setup, data: str, *settings: str) -> Compiled:
    compiled = compile_task(
        load_task(
            setup.task or "rice-leaf-cnn",
            [
                *plan.profile(setup, data).settings * (not setup.task or setup.quick),
                *settings,
                *setup.overrides,
            ],
        )
    )
    if not getattr(compiled.task, "images", None):
        raise ByreError(f"--task {setup.task} is not a task of images; give one such as rice-leaf.")
    return compiled


@lru_cache(1)
def load(setup: Setup, data: str) -> Examples:
    task, path = task_for(setup, data).task, plan.data_sets(setup)[data]
    examples = (
        images.load(task, path, refuse, plan.profile(setup, data).most_images)
        if path
        else synthetic.examples(task, 500, setup.seed)
    )
    if len(examples.classes) < 2 or len(examples) < 2 * plan.CLIENTS:
        raise ByreError(f"{path} is too small; the study needs two classes and {2 * plan.CLIENTS} images.")
    return examples


def skewed(examples: Examples, seed: int) -> Examples:
    """Each class is divided among the clients by a Dirichlet draw, and no client is left with nothing."""
    rng, owners = np.random.default_rng(seed), np.zeros(len(examples), np.intp)
    for label in range(len(examples.classes)):
        members = examples.labels == label
        owners[members] = rng.choice(plan.CLIENTS, members.sum(), p=rng.dirichlet([plan.SKEW] * plan.CLIENTS))
    owners[rng.permutation(len(owners))[: plan.CLIENTS]] = np.arange(plan.CLIENTS)
    return examples.given_to(owners)


def run(setup: Setup, trial: Trial) -> dict[str, Any]:
    from byre.images.learner import Learner
    from byre.images.own import Corrected
    from byre.images.scoring import decide, evaluate
    from byre_emulation.images.federation import Campaign, Link, federate

    logging.getLogger("byre.coordinator").setLevel(logging.ERROR)  # deadlines are missed on purpose here
    examples, profile = load(setup, trial.data), plan.profile(setup, trial.data)
    train, test = examples.split(1 / FOLDS, trial.fold or 0)
    train = (
        train.dealt([1] * plan.CLIENTS, setup.seed) if trial.clients == "even" else skewed(train, setup.seed)
    )
    scale = profile.grid if trial.fold is None else profile.long
    weights = with_classes(task_for(setup, trial.data), examples.classes).weights
    settings = (
        "privacy.epsilon=off",
        "strategy.quorum=0.01",  # a round goes on with whatever arrives
        f"strategy.rounds={scale.rounds}",
        f"training.epochs={scale.epochs}",
        f"strategy.uplink_bytes={min(65535, max(100, weights // UP_SHARE))}",
        f"strategy.downlink_bytes={min(500_000, max(100, weights // DOWN_SHARE))}",
    )
    compiled = with_classes(
        task_for(setup, trial.data, *settings, *plan.METHODS[trial.method]), examples.classes
    )

    watcher, few, curve = Learner(compiled), test[:: -(-len(test) // _CURVE_IMAGES)], []

    def watch(campaign: Campaign, model: Weights) -> None:
        watcher.offsets = model
        curve.append([campaign.bytes_up, np.mean(decide(Corrected(watcher), few.inputs) == few.labels)])

    link = Link(trial.loss, resends=trial.method == plan.BYRE)
    is_plotted = trial.clients == "even" and not trial.loss and not trial.fold
    campaign = federate(compiled, train, setup.seed, link, watch if is_plotted else None)
    task = compiled.task
    return {
        "accuracy": evaluate(compiled, campaign.outcome, test)["accuracy"],
        "bytes_up": campaign.bytes_up,
        "bytes_down": campaign.bytes_down,
        "curve": curve,
        "train_images": len(train),
        "test_images": len(test),
        "rounds": task.strategy.rounds,
        "epochs": task.training.epochs,
        "weights": compiled.weights,
        "network": (
            f"{task.inputs.size} by {task.inputs.size} pixels; convolutions of "
            f"{', '.join(map(str, task.model.widths))} channels, a dense layer of {task.model.dense}, "
            f"{compiled.weights:,} weights; batches of {task.training.batch}"
        ),
    }
