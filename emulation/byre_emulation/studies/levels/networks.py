"""The study's runs for a task of scenes or images."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from byre.errors import ByreError
from byre.images import metrics, require_extra
from byre.images.reading import load_examples
from byre.images.reading.examples import Examples
from byre.images.task import Compiled
from byre.task import compile_task
from byre.task.loading import restore_task
from byre_emulation.fleet.fleet import MAX_NODES
from byre_emulation.images import baselines, synthetic
from byre_emulation.images.family import for_classes
from byre_emulation.studies.levels import balance, paper, sources
from byre_emulation.studies.runner import Job, Setup

POOLED = "everyone"
FEW_CROPS, MANY_CROPS = 5, 10  # for the paper's 10 and 20, as AgriFieldNet has 13 in all
_QUICK = ("strategy.rounds=6", "training.epochs=1.5", "model.widths=[8,8]", "training.learning_rate=0.01")
_QUICK_EXAMPLES = 1500
_SWEEP_ROUNDS, _QUICK_SWEEP_ROUNDS = 10, 3
_GOSSIPERS = 8


def jobs(setup: Setup) -> dict[str, Job]:
    require_extra()
    compiled, train, _ = load(setup)
    levels = setup.levels or tuple(train.places)
    counts = {level: len(set(train.at_level(level).nodes)) for level in levels}
    if large := next((level for level, count in counts.items() if count > MAX_NODES), None):
        raise ByreError(f"the level {large!r} has over {MAX_NODES} places; leave it out of --levels.")
    levels = tuple(sorted((level for level in levels if counts[level] > 1), key=lambda level: -counts[level]))
    found: dict[str, Job] = {
        f"level/{level}/{private}": partial(at_level, setup, level, private)
        for level in (*levels, POOLED)
        for private in (False, True)
    }
    found["baselines"] = partial(beside, setup, (*levels, POOLED)[0])
    peers: list[str | int] = [*levels[:1], _GOSSIPERS]
    for clients in peers:
        for codec in ("dense", "top-k"):
            found[f"gossip/{clients}/{codec}"] = partial(gossiped, setup, clients, codec)
    found[f"served/{_GOSSIPERS}"] = partial(at_level, setup, _GOSSIPERS, False)
    if compiled.task.scenes:
        found |= {f"ratio/{ratio}": partial(swept, setup, ratio) for ratio in paper.RATIOS}
        cases = [(clients, False, True) for clients in paper.CLIENTS]
        cases += [
            (clients, many, even) for clients in (2, 32) for many in (False, True) for even in (True, False)
        ]
        found |= {
            "clients/{}/{}/{}".format(*case): partial(dealt, setup, *case)
            for case in cases
            if case[0] <= len(train)
        }
    return found


@lru_cache(1)
def load(setup: Setup) -> tuple[Compiled, Examples, Examples]:
    compiled, path = sources.task_for(setup, *_QUICK * setup.quick), sources.find(setup).examples
    examples = (
        load_examples(compiled.task, path) if path else synthetic.examples(compiled.task, 1800, setup.seed)
    )
    compiled = for_classes(compiled, examples)
    train, test = examples.relabelled(compiled.task.inputs.classes).split()
    return compiled, train[:: -(-len(train) // _QUICK_EXAMPLES) if setup.quick else 1], test


def at_level(setup: Setup, level: str | int, private: bool) -> dict[str, Any]:
    from byre.images.scoring import evaluate
    from byre_emulation.images.federation import federate

    compiled, train, test = _arranged(setup, level, *sources.privacy(setup, private))
    campaign, task = federate(compiled, train, setup.seed), compiled.task
    figures = evaluate(compiled, campaign.outcome, test)
    scale = (
        f"{len(train):,} training and {len(test):,} test {'tiles with labels' if task.scenes else 'images'} "
        f"of {task.inputs.size} by {task.inputs.size} pixels; a network of {compiled.weights:,} weights, "
        f"with widths {list(task.model.widths)}; {task.strategy.rounds} rounds of {task.training.epochs:g} "
        "epoch(s)"
    )
    return figures | {
        **balance.measure([len(own) for _, own in train.by_node()]),
        "score": figures["accuracy"],
        "measure": "accuracy",
        "bytes_up": campaign.bytes_up,
        "bytes_down": campaign.bytes_down,
        "epsilon": campaign.epsilon,
        "scale": scale,
        "places": {
            name: evaluate(compiled, campaign.outcome, own)["accuracy"] for name, own in test.by_node()
        },
    }


def beside(setup: Setup, level: str) -> dict[str, Any]:
    compiled, train, test = _arranged(setup, level)
    task, own = compiled.task, dict(train.by_node())
    places = {
        name: {
            "commonest": train.classes[own[name].counts().argmax()],
            "commonest_accuracy": baselines.commonest(task, own[name], held)["accuracy"],
            "labels": held.counts().sum(),
        }
        for name, held in test.by_node()
        if name in own
    }
    forest = baselines.pooled_forest(task, train, test, *((10, 20_000) if setup.quick else (50, 150_000)))
    return {
        "level": level,
        "forest": forest,
        "commonest": baselines.commonest(task, train, test),
        "places": places,
    }


def gossiped(setup: Setup, clients: str | int, codec: str) -> dict[str, Any]:
    """A place's test examples go to its own model. With clients dealt at random, each takes a share."""
    from byre.images.own import Corrected
    from byre.images.scoring import decide
    from byre_emulation.images.gossip import gossip

    compiled, train, test = _arranged(setup, clients, "privacy.epsilon=off", f"strategy.codec={codec}")
    result, decided = gossip(compiled, train, setup.seed), np.empty(test.labels.shape, np.intp)
    for name, own in test.by_node():
        learner = result.learners.get(name) or next(iter(result.learners.values()))
        decided[test.nodes == name] = decide(Corrected(learner), own.inputs)
    figures = metrics.measure(test.labels, decided, len(test.classes), metrics.background_of(compiled.task))
    return figures | {"clients": len(result.learners), "bytes": result.bytes_sent}


def swept(setup: Setup, ratio: float) -> dict[str, Any]:
    measure = _as_in_paper(setup, [1], False, f"model.loss_ratio={ratio}")
    return {str(threshold): measure(threshold) for threshold in paper.THRESHOLDS}


def dealt(setup: Setup, clients: int, many_crops: bool, even: bool) -> dict[str, Any]:
    return _as_in_paper(setup, [1] * clients if even else list(range(1, clients + 1)), many_crops)(0)


def _as_in_paper(
    setup: Setup, shares: list[int], many_crops: bool, *settings: str
) -> Callable[[float], dict[str, Any]]:
    """Plain FedAvg on the commonest crops, with the others made background. Takes a threshold."""
    from byre.images.scoring import evaluate
    from byre_emulation.images.federation import federate

    compiled, train, test = load(setup)
    assert compiled.task.scenes
    ranked = [train.classes[at] for at in np.argsort(-train.counts(), kind="stable")]
    crops = [name for name in ranked if name not in (compiled.task.scenes.background, "background")]
    classes = (*crops[: MANY_CROPS if many_crops else FEW_CROPS], "background")
    train, test = (part.relabelled(classes, len(classes) - 1) for part in (train, test))
    described = compiled.task.model_dump(mode="json")
    described["scenes"] |= {
        "crops": {name: at for at, name in enumerate(classes, 1)},
        "unlabelled": 0,
        "background": "background",
    }
    plain = [
        "privacy.epsilon=off",
        "strategy.name=fedavg",
        "strategy.codec=dense",
        "model.own_priors=false",
        "model.loss_ratio=0.5",
        "training.epochs=1",
        "strategy.momentum=0",
    ]
    compiled = compile_task(
        restore_task(described, "the study", [*plain, f"strategy.rounds={sweep_rounds(setup)}", *settings])
    )
    return partial(
        evaluate, compiled, federate(compiled, train.dealt(shares, setup.seed), setup.seed).outcome, test
    )


def sweep_rounds(setup: Setup) -> int:
    return _QUICK_SWEEP_ROUNDS if setup.quick else _SWEEP_ROUNDS


def _arranged(setup: Setup, level: str | int, *settings: str) -> tuple[Compiled, Examples, Examples]:
    """With a node for each place of the level, or with so many even clients."""
    compiled, train, test = load(setup)
    compiled = compile_task(restore_task(compiled.task.model_dump(mode="json"), "the study", settings))
    if isinstance(level, int):
        return compiled, train.dealt([1] * level, setup.seed), test.dealt([1] * level, setup.seed)
    if level == POOLED:
        return compiled, *(replace(part, nodes=np.full(len(part), POOLED)) for part in (train, test))  # type: ignore[return-value]
    return compiled, train.at_level(level), test.at_level(level)
