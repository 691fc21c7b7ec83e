"""Whatever frames come, two nodes that differ in one reading differ only in what was paid for.

Both nodes get the same seeded frames. Wherever the first adds noise, the second is given the first's noisy
result, and the squared distance between their exact sums, in deviations of that noise, is counted as the
privacy lost. Everything that the two then send must be the same bytes, and no request may lose more than
its blocks paid. BYRE_HOSTILE_SEEDS makes the search longer.
"""

import os
from collections import Counter, deque

import numpy as np
import pytest

from byre_node import frames
from support.gated import Attention, Daily, Images, Spectra, Windowed, pick

SEEDS = {Windowed: 10, Attention: 8, Daily: 6, Spectra: 14, Images: 2}
FRAMES = 40


class Coupling:
    def __init__(self):
        self.leading, self.lost, self.draws = True, 0.0, deque()

    def __call__(self, exact, noisy, sigma):
        assert sigma, "a sum had no noise"
        if self.leading:
            self.draws.append((exact, noisy, sigma))
            return noisy
        first_exact, first_noisy, first_sigma = self.draws.popleft()
        assert sigma == first_sigma
        self.lost += 1e6 * float(np.sum((exact - first_exact) ** 2)) / sigma**2
        return first_noisy


def hostile_frames(rng, farm):
    budget, step, selection, sent = farm.compiled.budget, 0, 1, []
    for turn in range(FRAMES):
        if not turn or rng.random() < 0.05:
            step, selection = step + 1, selection + 1
            yield from map(bytes, farm.opening(step, selection=selection))
        step += pick(rng, 1, 1, 1, 256, 256, 0)
        if (draw := rng.random()) < 0.3:
            frame = farm.hostile_frame(rng)
        elif draw < 0.35:
            frame = frames.encode(frames.ADOPT, farm.compiled.id, b"", step, farm.node.model.draft_version)
        elif draw < 0.4 and sent:
            frame = pick(rng, *sent)
        else:
            kind, arguments = farm.hostile_release(rng)
            if arguments and rng.random() < 0.1:
                arguments = bytearray(arguments)
                arguments[rng.integers(len(arguments))] = pick(rng, 0, 1, 2, 9)
            cost = pick(rng, 0, 1, 2, 999, *[budget // 40] * 8, budget + 1, (1 << 32) - 1)
            seen, limit_bytes = step * (rng.random() < 0.005), pick(rng, 0, 60, *[400] * 8, 65535)
            frame = farm.request(step, cost, (kind, bytes(arguments)), selection, 0, seen, limit_bytes)
        sent.append(frame)
        yield bytes(frame)


def observe(farm, frame):
    """All that could leave the node because of that frame."""
    alerts = farm.node.ledger._storage
    before = alerts.size("alerts")
    answer = farm.send(frame)
    raised = bytearray(alerts.size("alerts"))
    alerts.read("alerts", raised)
    return answer, bytes(raised[before:]), farm.node.ledger.most_spent(), farm.node.model.live_version


@pytest.mark.parametrize("family", SEEDS)
def test_two_nodes_differ_only_in_what_was_paid_for(family, tmp_path, monkeypatch):
    coupling, telling = Coupling(), Counter()
    for seed in range(int(os.environ.get("BYRE_HOSTILE_SEEDS", SEEDS[family]))):
        for side in "ab":
            (tmp_path / f"{seed}{side}").mkdir()
        one, other = (family(tmp_path / f"{seed}{side}" / "node") for side in "ab")
        if not seed:
            one.couple(coupling, monkeypatch)
        one.read(), other.read(changed=True)
        for number, frame in enumerate(hostile_frames(np.random.default_rng(seed), one)):
            spent, coupling.lost, coupling.leading = one.node.ledger.most_spent(), 0.0, True
            seen = observe(one, frame)
            coupling.leading = False
            where = f"seed {seed}, frame {number}: {frame[:60].hex()}"
            assert observe(other, frame) == seen and not coupling.draws, where
            assert coupling.lost <= 1.001 * (seen[2] - spent), where
            assert seen[2] <= one.compiled.budget, where
            if (
                seen[0]
                and seen[2] > spent
                and not one.may_fail
                and frames.Frame(seen[0]).kind == frames.REFUSED
            ):
                assert frames.Frame(seen[0]).body[0] != frames.MALFORMED, where
            if coupling.lost:
                telling[frames.Frame(frame).body[0]] += 1
    assert len(telling) >= 2 and telling.total() >= 5, "too few requests reached the changed reading"
