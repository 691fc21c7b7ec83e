"""The designs that the study trains, each as changes to the task, and the paper's figures for them."""

from byre.windowed.task.schema import Task

SEEDS = 5
NOISES = (0, 0.1, 0.2, 0.3, 0.4, 0.5)  # in each sensor's standard deviations
BYRE, PUBLISHED, FEDAVG, FEDPROX = "Byre's default", "FedRS as published", "FedAvg", "FedProx"
FEDERATED = (FEDAVG, FEDPROX, PUBLISHED, BYRE)

_ONE_MODEL = ["model.centre=fleet", "strategy.local_steps=5"]
_CHANGES = {
    BYRE: [],
    FEDAVG: [*_ONE_MODEL, "strategy.name=fedavg"],
    FEDPROX: [*_ONE_MODEL, "strategy.name=fedprox", "strategy.proximal=0.01"],
    PUBLISHED: [
        *_ONE_MODEL,
        *("model.kind=attention", "model.trees=400", "model.depth=4", "model.trees_by=modality"),
        *("privacy.clip=1", "strategy.graph=updates", "strategy.top_k=500"),
        *("strategy.uplink_bytes=512", "strategy.downlink_bytes=1536"),
    ],
    "No clustering": ["strategy.name=fedavg"],
    "No attention network on the graph": ["strategy.gat=false"],
    "No outlier filter": ["strategy.set_aside=false"],
    "No farm baseline": ["model.centre=fleet"],
    "No privacy": ["privacy.epsilon=off"],
    "No compression": ["strategy.uplink_bytes=16384", "strategy.downlink_bytes=16384"],
    "Temperature alone": [],
    "With attention fusion": ["model.kind=attention"],
    "With the graph on updates": ["strategy.graph=updates"],
    "With the paper's six features": [],
}
ABLATIONS = [name for name in _CHANGES if name not in FEDERATED]
EPSILONS = {f"Epsilon {epsilon}": epsilon for epsilon in (1, 2, 4, 16)}

# Accuracy and AUC from Tables 2 and 3, on the paper's own simulation.
PAPER = {
    "Logistic regression": (0.784, 0.821),
    "Random forest": (0.852, 0.881),
    "Boosting": (0.876, 0.907),
    "Pooled network": (0.891, 0.921),
    FEDAVG: (0.913, 0.938),
    FEDPROX: (0.921, 0.945),
    PUBLISHED: (0.947, 0.967),
    "No clustering": (0.913, 0.938),
    "No outlier filter": (0.929, 0.951),
    "No privacy": (0.951, 0.971),
    "No compression": (0.946, 0.966),
    "Temperature alone": (0.837, 0.871),
}
PAPER_BYTES = {FEDAVG: 183_400, FEDPROX: 185_200, PUBLISHED: 4_250}
PAPER_ROUNDS_TO_90 = {FEDAVG: 28, FEDPROX: 23, PUBLISHED: 18}


def names(quick: bool) -> list[str]:
    return [*_CHANGES, *(name for name, epsilon in EPSILONS.items() if epsilon == 2 or not quick)]


def overrides(name: str, task: Task) -> list[str]:
    if name in EPSILONS:
        return [f"privacy.epsilon={EPSILONS[name]}"]
    channels = {key: channel for key, channel in task.channels.items() if channel.features}
    features = {}
    if name in (PUBLISHED, "With the paper's six features"):
        six = ["mean", "std", "range", "iqr", "p10", "p90"]
        features = {key: [] if channel.is_record else six for key, channel in channels.items()}
    elif name == "Temperature alone":
        features = {key: [] for key, channel in channels.items() if channel.modality != "temperature"}
    return _CHANGES[name] + [f"channels.{key}.features={wanted}" for key, wanted in features.items()]
