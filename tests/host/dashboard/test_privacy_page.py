"""What is claimed for groups of readings, and what a farmer is told."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import log_ndtr

from byre.task import compile_task, load_task


def epsilon_of(mu, delta=1e-5):
    """The closed form of Balle and Wang (2018), for a Gaussian whose mean moves by `mu` deviations."""

    def excess(e):
        return np.exp(log_ndtr(mu / 2 - e / mu)) - np.exp(e + log_ndtr(-mu / 2 - e / mu)) - delta

    return brentq(excess, 0, 1e9)


def test_the_epsilons_of_an_illness_and_of_a_year_follow_from_the_task():
    compiled = compile_task(load_task("dairy-risk"))
    assert compiled.group_epsilons(200) == {"illness": 65, "diagnosis": 550, "year": 21_000}
    strict = compile_task(load_task("dairy-risk", ["privacy.epsilon=2"]))
    mu, hourly_units_kept = (strict.budget / 1e6) ** 0.5, 1 / (1 + (50 * strict.node.thinning >> 10))
    found = strict.group_epsilons(50)
    assert found["illness"] == pytest.approx(epsilon_of(mu * 48 * hourly_units_kept), rel=0.05)
    assert found["year"] == pytest.approx(epsilon_of(mu * 168 * hourly_units_kept * 52**0.5), rel=0.05)
    assert not compile_task(load_task("dairy-risk", ["privacy.epsilon=off"])).group_epsilons(200)


def test_a_farmer_is_told_who_sees_what(site):
    site.status("n1", animals=200)
    farmer = site.visitor("hill")
    assert "/farms/hill/privacy" in farmer.get("/farms/hill").text
    page = farmer.get("/farms/hill/privacy").text
    assert all(text in page for text in ("kept for ever", "it is about 65.", "it is about 21,000."))
