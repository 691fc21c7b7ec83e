import numpy as np
import pytest
from dp_accounting import GaussianDpEvent
from dp_accounting.pld import PLDAccountant
from scipy import stats

from byre.coordinator.replies import unpack_sums
from byre.task import privacy
from byre.windowed.learning.statistics import gradient_release
from byre_emulation.boards.unix import UnixBoard
from byre_node import frames
from byre_node.privacy.noise import sigma_for
from support import run_on
from support.rig import Farm, small_table, small_task

DRAW = """
from byre_node.compat import zeros
from byre_node.privacy.noise import Noise
sums = zeros("I", {count})
for i in range({count}):
    sums[i] = 1 << 29
noise, at = Noise(bytes(32), {occasion}), 0
while at < {count}:
    at = noise.add(sums, at, {count}, {sigma})
with open("draws", "wb") as file:
    file.write(sums)
"""


def draw(folder, sigma, count, occasion=b"once"):
    board = UnixBoard(folder, heap_bytes=8 << 20)
    run_on(board, DRAW.format(sigma=sigma, count=count, occasion=occasion), linked=True)
    return np.frombuffer(board.read_files()["draws"], "<u4").astype(int) - (1 << 29)


@pytest.mark.parametrize("sigma", [1, 5, 3601, 1 << 16, 16_000_001])
def test_the_noise_is_a_discrete_gaussian(tmp_path, sigma):
    draws = draw(tmp_path, sigma, 600_000)
    edges = np.unique(np.rint(np.linspace(-4, 4, 81) * sigma)) + 0.5
    if sigma < 100:
        support = np.arange(-12 * sigma, 12 * sigma + 1)
        mass = np.exp(-(support**2) / (2 * sigma**2))
        expected = np.bincount(np.searchsorted(edges, support), mass / mass.sum())
    else:
        expected = np.diff(stats.norm.cdf(np.r_[-np.inf, edges, np.inf] / sigma))
    observed = np.bincount(np.searchsorted(edges, draws), minlength=len(expected))
    assert stats.chisquare(observed, expected * len(draws)).pvalue > 1e-3
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 0.006
    if sigma > 100:  # the low bits leave no comb through which the sum could be read
        assert stats.chisquare(np.bincount(draws % 64)).pvalue > 1e-3


def test_each_occasion_has_its_own_noise(tmp_path):
    first, second = (draw(tmp_path / name, 1000, 5000, name.encode()) for name in "ab")
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.06


def test_costs_add_up_as_the_accountant_composes_them():
    budget = privacy.budget(8, 1e-5)
    accountant = PLDAccountant()
    for cost, count in ((budget // 5, 1), (budget * 4 // 5 // 28, 28)):
        accountant.compose(GaussianDpEvent(sigma_for(1024**2, cost) / 1024), count)
    assert 7.95 < accountant.get_epsilon(1e-5) <= 8
    assert 7.9999 < privacy.epsilon(budget, 1e-5) <= 8


@pytest.mark.parametrize("steps", [1, 3])
def test_a_reply_carries_the_noise_that_it_was_charged_for(tmp_path, steps):
    compiled = small_task("model.trees=256", "model.depth=4", f"strategy.local_steps={steps}")
    farm = Farm(compiled, tmp_path).feed(small_table(1, 40).assign(ill=np.nan)).give_model()
    cost = compiled.budget // 40
    reply = farm.receive(
        farm.request(gradient_release(compiled, cost, 1000, 1, [255, 255]), 1, limit_bytes=16000)
    )
    body = frames.Frame(reply).body
    noise = unpack_sums(body[frames.REPLY_BYTES :], 4096) * 2 ** body[4]
    due = privacy.deviation(2 * 64 * 16, cost) * steps**0.5
    assert due * 0.98 < noise.std() < due * 1.06
    assert farm.node.ledger.most_spent() == cost * steps
