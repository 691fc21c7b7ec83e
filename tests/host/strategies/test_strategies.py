import copy
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from byre.coordinator.phases import CONSENSUS
from byre.strategies.clustered import CONTRADICTS
from byre.windowed.learning import descent, gat, grouping
from byre.windowed.learning.optimiser import MAX_STEP_LOGITS, Optimiser, Population
from byre_node import frames
from byre_node.windowed import model
from support.rig import Site, small_table, small_task

TEST = small_table(1, 1200, seed=1)
CLUSTERED = "strategy.name=clustered", "model.centre=farm"
WARM = [f"f{i:02}" for i in range(4, 8)]


def two_groups(farms=10, slots=1600, seed=0):
    """Farms 4 to 7 run warmer, and their milk is sourer."""
    table = small_table(farms, slots, seed)
    table.loc[table["farm"].isin(WARM), ["temp", "ph"]] += [0.9, -0.25]
    return table


def spoil(table):
    table = table.copy()
    table.loc[table["farm"] == "f08", "ill"] ^= 1
    table.loc[table["farm"] == "f09", "ph"] += 0.7
    return table


def clusters(outcome):
    return {node: standing.cluster for node, standing in outcome.nodes.items()}


@pytest.mark.parametrize(
    "settings",
    [
        ["strategy.local_steps=3"],
        ["strategy.name=fedprox", "strategy.local_steps=3", "strategy.proximal=0.2"],
        ["strategy.top_k=10"],
        ["privacy.epsilon=off"],
        ["model.kind=attention", "model.hidden=4"],
        ["strategy.name=clustered", "strategy.graph=updates"],
    ],
    ids=" ".join,
)
def test_each_variation_learns(tmp_path, settings):
    site = Site(small_task(*settings), tmp_path, small_table(4, 600))
    site.train()
    assert site.accuracy("f00", TEST) > 0.93


def test_fedprox_shortens_a_nodes_local_steps(tmp_path):
    def first_update(name):
        settings = (
            f"strategy.name={name}",
            "strategy.local_steps=6",
            "strategy.proximal=0.2",
            "privacy.epsilon=off",
        )
        (tmp_path / name).mkdir()
        site = Site(small_task(*settings), tmp_path / name, small_table(1, 400))
        site.begin()
        while not (site.exchange() and site.engine.phase.label == "gradient"):
            pass
        return np.linalg.norm(site.engine._replies["f00"].sums)

    assert first_update("fedprox") < 0.7 * first_update("fedavg")


def test_sampled_nodes_take_turns_and_still_use_their_budget(tmp_path):
    site = Site(small_task("strategy.fraction=0.4", "strategy.rounds=15"), tmp_path, small_table(5, 600))
    site.train()
    asked = {
        (node, frame.step) for node, frame in site.log if frame.kind == frames.ASK and frame.body[0] == 4
    }
    assert set(Counter(step for _, step in asked).values()) == {2}
    assert set(Counter(node for node, _ in asked).values()) == {4}
    assert all(farm.node.ledger.most_spent() > 0.999 * site.compiled.budget for farm in site.farms.values())
    assert site.accuracy("f00", TEST) > 0.93


@pytest.mark.parametrize("farms", [1, 2, 3])
def test_a_tiny_fleet_is_one_cluster(tmp_path, farms):
    site = Site(small_task(*CLUSTERED), tmp_path, small_table(farms, 1600))
    assert set(clusters(site.train()).values()) == {0}
    assert site.accuracy("f00", TEST) > 0.93


def test_outliers_are_set_aside_with_a_reason_get_a_model_and_come_back(tmp_path):
    table = two_groups(slots=3300)
    first, second = table.groupby("farm").head(1600), table.groupby("farm").tail(1600)
    site = Site(small_task(*CLUSTERED), tmp_path, spoil(first))
    before = site.train()
    found = clusters(before)
    assert {node for node, cluster in found.items() if cluster == found["f04"]} == set(WARM)
    assert len({found[f"f0{i}"] for i in range(4)}) == 1
    assert before.nodes["f08"].excluded == CONTRADICTS
    assert "ph: mean" in before.nodes["f09"].excluded
    assert [node for node, cluster in found.items() if cluster is None] == ["f08", "f09"]
    assert before.holding("f08")[0] == before.holding("a new farm")[0] == CONSENSUS
    assert site.accuracy("f08", TEST) > 0.93
    assert site.accuracy("f05", TEST.assign(temp=TEST["temp"] + 0.9, ph=TEST["ph"] - 0.25)) > 0.93

    site.feed(second)
    assert clusters(site.train()) == found | {"f08": found["f00"], "f09": found["f00"]}
    assert site.accuracy("f09", TEST) > 0.93
    assert all(farm.node.ledger.most_spent() <= site.compiled.budget for farm in site.farms.values())


def test_an_outbreak_is_not_taken_for_a_sensor_fault_nor_for_the_farms_normal(tmp_path):
    table = small_table(8, 2400)
    hit = (table["farm"] == "f02") & (table.groupby("farm").cumcount() >= 800) & (table["ill"] == 0)
    table.loc[hit, ["temp", "ph", "ill"]] += [0.9, 0.1, 1]
    site = Site(small_task(*CLUSTERED, "channels.temp.stuck_after=1h"), tmp_path, table)
    assert not any(standing.excluded for standing in site.train().nodes.values())
    assert not [alert for alert in site.farms["f02"].alerts() if alert[2].startswith("sensor")]
    assert site.accuracy("f02", TEST) > 0.93


def test_evidence_gathers_over_campaigns_until_it_is_enough(tmp_path):
    table = small_table(2, 1800)
    site = Site(small_task("strategy.min_examples=170"), tmp_path)
    waits = []
    for start in (0, 600, 1200):
        site.feed(table[(table.groupby("farm").cumcount() // 600 == start // 600)])
        waits.append(site.train().waiting is not None)
    assert waits[0] and not waits[2]
    assert site.farms["f00"].node.model.ready


def test_a_new_farm_gets_the_current_model_at_once(tmp_path):
    site = Site(small_task(), tmp_path, small_table(2, 800))
    site.train()
    site.feed(small_table(1, 2).assign(farm="new"))
    site.train(train=False)
    assert site.farms["new"].node.model.ready
    assert site.accuracy("new", TEST) > 0.93
    assert site.farms["new"].node.ledger.most_spent() == 0


def test_a_node_scores_with_its_finished_model_while_it_trains_again(tmp_path):
    table = small_table(2, 1700)
    site = Site(small_task(), tmp_path, table.groupby("farm").head(800))
    live = site.train().version("f00")
    site.feed(table.groupby("farm").tail(800))
    site.begin()
    while site.engine.phase.label != "evaluation":
        site.exchange()
        site.farms["f00"].take(2000, temp=38)
        site.farms["f00"].node.model.use(model.LIVE)
        assert site.farms["f00"].node.model.live_version == live
    assert site.finish().version("f00") == site.farms["f00"].node.model.live_version != live


def test_probabilities_are_calibrated_at_a_low_rate(tmp_path):
    def rare(seed, farms):
        table = small_table(farms, 8000, seed)
        healthy = (table["ill"] == 1) & (table.index // 8 % 16 > 0)
        table.loc[healthy, ["temp", "ph", "ill"]] -= [0.7, 0.1, 1]
        table.loc[table["ill"] == 1, "temp"] -= 0.4
        return table

    site = Site(small_task(), tmp_path, rare(0, 4))
    site.train()
    farm, test, found = site.farms["f00"], rare(1, 2), []
    for slot, row in enumerate(test.itertuples()):
        if farm.take(9000 + slot, temp=row.temp, ph=row.ph) and slot % 4 == 3:
            found.append((farm.node.scorer.probability / 32767, row.ill))
    found = pd.DataFrame(found, columns=["probability", "ill"])
    assert found["ill"].mean() < 0.03
    assert found["probability"].mean() == pytest.approx(found["ill"].mean(), rel=0.35)
    high = found[found["probability"] > 0.2]
    assert high["probability"].mean() == pytest.approx(high["ill"].mean(), abs=0.15)


def test_no_single_update_moves_a_model_by_more_than_a_bound():
    compiled, rng = small_task(), np.random.default_rng(0)
    population = Population(np.array([0.5, 0.5]), np.zeros((2, 2)), np.ones(2))
    honest = rng.normal(0, 1, (10, 64))

    fresh = Optimiser(compiled, population, rng)
    fresh.expect(5000, 3)

    def move(gradients, units):
        optimiser = copy.copy(fresh)
        optimiser._momenta = {}
        models, units = {0: optimiser.start.copy()}, np.array(units, dtype=float)
        shares = descent.shares(gradients, units, units * 1e40)
        optimiser.step(models, gradients * shares[:, None], units * shares, [0] * len(units))
        return optimiser._design @ models[0]

    usual = move(honest, [500] * 10)
    for claimed in (500, 1e9):
        for size in np.logspace(0, 30, 61):
            moved = move(np.vstack([honest, np.full(64, size)]), [500] * 10 + [claimed])
            assert np.sqrt(np.mean((moved - usual) ** 2)) < 0.2
    assert np.sqrt(np.mean(move(np.full((1, 64), 1e30), [500]) ** 2)) <= MAX_STEP_LOGITS


def blobs(count, rng):
    truth = np.arange(count) % 3
    return 2 * np.eye(3, 4)[truth] + rng.normal(0, 0.1, (count, 4)), truth


def test_the_graph_networks_gradient_is_right_and_training_lowers_its_loss():
    rng = np.random.default_rng(0)
    points = blobs(12, rng)[0]
    graph, radius = grouping._graph(points, 0.25)
    layers = [
        gat.Layer(np.eye(4) + rng.normal(0, 0.1, (4, 4)), *rng.normal(0, 0.5, (2, 4))) for _ in range(2)
    ]
    loss, gradients = gat.differentiate(layers, points / radius, graph)
    for layer, gradient in zip(layers, gradients, strict=True):
        for name, values in vars(layer).items():
            nudge = rng.normal(0, 1e-7, values.shape)
            values += nudge
            change = gat.differentiate(layers, points / radius, graph)[0] - loss
            values -= nudge
            assert change == pytest.approx(np.sum(nudge * getattr(gradient, name)), rel=1e-3, abs=1e-13)
    losses = gat.train(points / radius, graph, rng)[1]
    assert losses[-1] < 0.7 * losses[0]


@pytest.mark.parametrize("count", [12, 60, 1500])
@pytest.mark.parametrize("attend", [True, False])
def test_groups_are_found_at_any_size(count, attend):
    rng = np.random.default_rng(count)
    points, truth = blobs(count, rng)
    labels = grouping.group(np.vstack([points, np.full(4, 3)]), 0.25, attend, rng).labels
    assert labels[-1] == grouping.OUTLIER
    assert len(set(zip(labels[:-1], truth, strict=True)) - {(grouping.OUTLIER, i) for i in range(3)}) == 3
    assert np.mean(labels == grouping.OUTLIER) <= max(0.02, 1 / count)


def test_clusters_keep_their_numbers():
    before = {"a": 4, "b": 4, "c": 4, "d": 7, "e": 7}
    found = {"a": 1, "b": 1, "c": 0, "d": 0, "e": 0, "f": 2}
    assert grouping.keep_identities(found, before, 9) == {"a": 4, "b": 4, "c": 7, "d": 7, "e": 7, "f": 9}


def test_a_farm_that_records_nothing_teaches_nothing_but_gets_its_own_level_and_cluster(tmp_path):
    table = two_groups(farms=9).astype({"ill": float})
    table.loc[table["farm"] == "f05", "ill"] = np.nan
    site = Site(small_task(*CLUSTERED), tmp_path, table)
    found = clusters(site.train())
    assert found["f05"] == found["f04"] != found["f00"]
    assert site.farms["f05"].node.ledger.most_spent() < site.compiled.budget / 4
    assert site.accuracy("f05", TEST.assign(temp=TEST["temp"] + 0.9, ph=TEST["ph"] - 0.25)) > 0.93
