"""Train one design with a real fleet, and measure it on the sound farms' last days."""

from array import array
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import adjusted_rand_score
from sklearn.neural_network import MLPClassifier

from byre.coordinator.phases import Phase
from byre.report.facts import gather
from byre.report.runs import Run
from byre.system.scratch import scratch_folder
from byre.task import compile_task, load_task
from byre.windowed import Compiled
from byre.windowed.readings import Readings
from byre_emulation.fleet import job
from byre_emulation.fleet.fleet import Fleet, Options
from byre_emulation.studies.fedrs import data, designs
from byre_emulation.studies.runner import Setup
from byre_emulation.windowed.evaluation import baselines, metrics
from byre_emulation.windowed.evaluation.truth import Truth, breaches
from byre_emulation.windowed.scoring import Scores, score
from byre_node.compat import plug_in
from byre_node.kernels.numbers import PARAMETER_ZERO
from byre_node.kernels.readings import TOP
from byre_node.kernels.trees import CERTAIN

QUICK_ROUNDS = 12
CURVE_WINDOWS = 600


def run(setup: Setup, name: str, seed: int) -> dict[str, Any]:
    farms = data.load(setup, seed)
    changes = [f"model.seed={seed}", *[f"strategy.rounds={QUICK_ROUNDS}"] * setup.quick]
    changes += designs.overrides(name, load_task(farms.task, changes))
    compiled, options = compile_task(load_task(farms.task, changes)), Options(seed=seed)
    test = farms.test[~farms.test.nodes.isin(farms.faulty)]
    if setup.quick:
        test = test[test.nodes.codes % 2 == 0]
    truth = Truth.of(compiled, test, farms.train)
    phases: dict[int, Phase] = {}

    def watch(label: str, done: int, _: int) -> None:
        phase = fleet.coordinator.engine.phase
        if label == "Training" and phase and phase.label == "gradient":
            phases[done + 1] = phase

    with scratch_folder("study") as scratch:
        trained = job.prepare(compiled, farms.train, scratch, options, False)
        with Fleet(trained, farms.train, options, watch) as fleet:
            fleet.start()
            fleet.train()
        facts = gather(trained)
        result = {"uplink": facts["bytes"]["uplink_per_round"], **_grouping(facts["nodes"], farms)}
        if not facts["ready"]:
            return result
        scores = score(trained, test, lambda *_: None, with_features=True)
        result |= _figures(truth, scores)
        if name in designs.FEDERATED:
            result["curve"] = _curve(trained, phases, test, truth, scores)
            levels = designs.NOISES[2::3] if setup.quick else designs.NOISES[1:]
            result["noise"] = {0: _figures(truth, scores)} | {
                level: _figures(truth, score(trained, _noisy(compiled, test, level), lambda *_: None))
                for level in levels
            }
        if name == designs.BYRE:
            result["baselines"] = _baselines(trained, test, truth, scores, setup.quick)
            result["alerts"] = (
                metrics.of_alerts([metrics.tally_alerts(compiled, test, truth, scores)])
                if len(truth.cases)
                else []
            )
    return result


def _figures(truth: Truth, scores: Scores) -> dict[str, Any]:
    labels = truth.labels[scores.at]
    return metrics.of_windows(labels[labels >= 0], scores.probabilities[labels >= 0], True)


def _grouping(nodes: dict[str, Any], farms: data.Farms) -> dict[str, float]:
    if farms.truth is None:
        return {}
    sound = [name for name in nodes if name in farms.truth.index and name not in farms.faulty]
    found = [str(nodes[name]["cluster"]) for name in sound]
    return {
        "ari": float(adjusted_rand_score(farms.truth["group"][sound], found)),
        "faulty_aside": sum(nodes[name]["excluded"] for name in farms.faulty if name in nodes),
        "sound_aside": sum(nodes[name]["excluded"] for name in sound),
    }


def _noisy(compiled: Compiled, test: Readings, level: float) -> Readings:
    values, rng = test.values.copy(), np.random.default_rng(0)
    for i, channel in enumerate(compiled.channels.values()):
        good = values[:, i] <= TOP
        if channel.features and not channel.is_record and good.any():
            values[good, i] = rng.normal(values[good, i], level * values[good, i].std()).round().clip(0, TOP)
    return replace(test, values=values)


def _curve(
    run: Run[Compiled], phases: dict[int, Phase], test: Readings, truth: Truth, scores: Scores
) -> dict[int, Any]:
    """The figures of the model that each round began with, by the firmware's learner on some test windows."""
    task, known = run.compiled.node, np.flatnonzero(truth.labels[scores.at] >= 0)
    chosen = np.random.default_rng(0).permutation(known)[:CURVE_WINDOWS]  # a stride might fall on one cow
    nodes = np.array([run.nodes[name] for name in test.nodes[scores.at[chosen]]])
    held = SimpleNamespace(parameters=bytearray(task.parameters), scaling=array("H", bytes(2 * task.scaling)))
    learner, curve = plug_in("windowed.learners", task.learner).Learner(task, held), {}
    for round_, phase in phases.items():
        labels, probabilities = [], []
        for node, ask in phase.asks.items():
            parameters: NDArray[Any] = np.rint(np.asarray(phase.models[ask.model]) + PARAMETER_ZERO)
            held.parameters[:] = parameters.clip(0, 255).astype(np.uint8).tobytes()
            held.scaling[:] = array("H", ask.scaling)
            for at in chosen[nodes == node]:
                learner.score(array("H", scores.features[at].tolist()), 0)
                labels.append(truth.labels[scores.at[at]])
                probabilities.append(learner.probabilities[1] / CERTAIN)
        if labels:
            curve[round_] = metrics.of_windows(np.array(labels), np.array(probabilities), True)
    return curve


def _baselines(
    run: Run[Compiled], test: Readings, truth: Truth, scores: Scores, quick: bool
) -> dict[str, Any]:
    """On every farm's windows pooled, with the default's features and no privacy."""
    known = truth.labels[scores.at] >= 0
    labels, inputs = truth.labels[scores.at][known], baselines.with_gaps(scores.features[known])
    pooled = baselines.pool([baselines.training_windows(run, node) for node in run.nodes.values()])
    forest = RandomForestClassifier(40 if quick else 200, min_samples_leaf=5, random_state=0)
    models = {
        "Logistic regression": baselines.logistic(),
        "Random forest": forest,
        "Boosting": baselines.boosting(),
        "Pooled network": baselines.standardised(MLPClassifier((64, 32), max_iter=40, random_state=0)),
    }
    results = {name: baselines.fitted(model, *pooled, True)(inputs) for name, model in models.items()}
    if (breached := breaches(run.compiled, test)) is not None:
        results = {"Fixed limits": breached[scores.at][known].astype(float)} | results
    return {name: metrics.of_windows(labels, values, True) for name, values in results.items()}
