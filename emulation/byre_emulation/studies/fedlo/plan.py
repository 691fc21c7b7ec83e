"""Which runs the study makes, and how each data set is scaled to a small machine."""

from dataclasses import dataclass
from pathlib import Path

from byre_emulation.studies.fedlo import paper
from byre_emulation.studies.runner import Setup

CLIENTS = 10
SKEW = 0.3  # the Dirichlet parameter by which each class is divided among skewed clients
BYRE, FEDLO, FEDAVG = "Byre top-k", "FedLO", "FedAvg C=1"
SYNTHETIC = "synthetic"

_DENSE = ("strategy.codec=dense", "model.own_priors=false", "strategy.momentum=0")
METHODS = {
    **{f"FedAvg C={share:g}": (*_DENSE, f"strategy.fraction={share}") for share in (0.1, 0.2, 0.5, 1)},
    **{name: (*_DENSE, f"strategy.name={name.lower()}") for name in ("FedPSO", "FedSCA", "FedGWO", FEDLO)},
    "FedLO, as written": (*_DENSE, "strategy.name=fedlo", "strategy.verify=false", "strategy.leap_from=own"),
    BYRE: ("model.own_priors=true", "strategy.momentum=0.5"),
}


@dataclass(frozen=True)
class Scale:
    rounds: int
    epochs: float


@dataclass(frozen=True)
class Profile:
    """The example rice-leaf-cnn with these changes. They were chosen on a part of the training images."""

    settings: tuple[str, ...] = ()
    grid: Scale = Scale(10, 2)  # for the many runs of Tables 1 and 2
    long: Scale = Scale(30, 3)  # for the three methods that matter most
    most_images: int | None = None


_SMALL_IMAGES = ("model.pooling=flatten", "training.batch=25", "training.learning_rate=0.002")
_PROFILES = {
    "mnist": Profile(
        (
            *_SMALL_IMAGES,
            "images.size=28",
            "images.colour=false",
            "model.widths=[16,32,32,64]",
            "training.flips=false",
            "training.shift=1",
        ),
        Scale(10, 0.0125),
        Scale(30, 0.5),
    ),
    "cifar10": Profile(
        (*_SMALL_IMAGES, "images.size=32", "model.dropout=0.1", "training.flips=false", "training.shift=2"),
        Scale(10, 0.25),
        Scale(30, 1.5),
    ),
}
_QUICK = (
    "images.size=16",
    "model.widths=[8,8,16,16]",
    "model.dense=32",
    "training.batch=16",
    "training.shift=0",
    "training.learning_rate=0.006",
)


@dataclass(frozen=True)
class Trial:
    data: str
    method: str
    clients: str = "even"
    loss: float = 0
    fold: int | None = None  # set for a long run

    @property
    def key(self) -> str:
        return f"{self.data}/{self.method}/{self.clients}/{self.loss}/{self.fold}"


def data_sets(setup: Setup) -> dict[str, Path | None]:
    return {**setup.find("mnist", "rice-leaf", "cifar10", "warp")} or {SYNTHETIC: None}


def profile(setup: Setup, data: str) -> Profile:
    full = _PROFILES.get(data, Profile())
    return Profile((*full.settings, *_QUICK), Scale(6, 2.5), Scale(6, 2.5), 800) if setup.quick else full


def trials(setup: Setup, data: str, folds: int) -> list[Trial]:
    """A quick study of several data sets has skew and loss for the first alone."""
    long = [Trial(data, method, fold=fold) for method in (BYRE, FEDLO, FEDAVG) for fold in range(folds)]
    even = [Trial(data, method) for method in METHODS]
    skewed = [Trial(data, method, "skewed") for method in METHODS]
    lossy = [Trial(data, method, loss=loss) for method in (*paper.METHODS[3:], BYRE) for loss in paper.LOSSES]
    if setup.quick:
        return even + (skewed + lossy) * (data == next(iter(data_sets(setup))))
    return long + even + skewed + lossy
