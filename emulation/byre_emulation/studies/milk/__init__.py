"""Milk quality from spectra: FL-NNPLS, exact federated PLS and their baselines."""

from functools import partial

from byre_emulation.studies.milk import trials
from byre_emulation.studies.milk.dealing import DataSet, data_sets
from byre_emulation.studies.milk.report import report
from byre_emulation.studies.runner import Job, Setup

__all__ = ["jobs", "report"]

TAKES_TASK = True


def jobs(setup: Setup) -> dict[str, Job]:
    found: dict[str, Job] = {}
    for data in data_sets(setup):
        found |= {f"{data.name}/{key}": job for key, job in _jobs(data, setup.quick).items()}
    return found


def _jobs(data: DataSet, quick: bool) -> dict[str, Job]:
    def fleet(*settings: str, clients: int = 5, uneven: bool = False, seed: int = 0) -> Job:
        return partial(trials.fleet, data, settings, clients, uneven, seed)

    clear, rounds = "privacy.masking=false", f"strategy.rounds={2 if quick else 10}"
    parallel = ("model.kind=nnpls", clear, rounds)
    sequential, blended = (*parallel, "strategy.name=sequential"), "strategy.blend=0.5"
    found: dict[str, Job] = {
        "baselines": partial(trials.baselines, data),
        "cnn": partial(trials.cnn, data, quick),
        "exact": fleet(),
        "central": fleet(*parallel, "history.kilobytes=16384", clients=1),
        "parallel": fleet(*parallel),
        "sequential": fleet(*sequential),
        "sequential/blended": fleet(*sequential, blended),
        "uneven/resampled": fleet(*sequential, uneven=True),
        "uneven/plain": fleet(*sequential, "strategy.resample=false", uneven=True),
        "uneven/baselines": partial(trials.baselines, data, uneven=True),
        "epsilon/8/0": fleet("privacy.epsilon=8"),
        "clients/3/parallel": fleet(*parallel, clients=3),
        "clients/3/baselines": partial(trials.baselines, data, clients=3),
    }
    if quick:
        return found
    found |= {f"instruments/masked/{seed}": partial(trials.instruments, data, (), seed) for seed in range(3)}
    found["instruments/epsilon 8/0"] = partial(trials.instruments, data, ("privacy.epsilon=8",), 0)
    found["parallel/blended"] = fleet(*parallel, blended)
    found["uneven/blended"] = fleet(*sequential, blended, uneven=True)
    found["uneven/exact"] = fleet(uneven=True)
    found["epsilon/8/nnpls"] = fleet(*parallel, "privacy.epsilon=8")
    found |= {
        f"epsilon/{e}/{seed}": fleet(f"privacy.epsilon={e}", seed=seed) for e in (8, 32) for seed in range(3)
    }
    for clients in (3, 10):
        found[f"clients/{clients}/exact"] = fleet(clients=clients)
        found[f"clients/{clients}/parallel"] = fleet(*parallel, clients=clients)
        found[f"clients/{clients}/baselines"] = partial(trials.baselines, data, clients=clients)
    return found
