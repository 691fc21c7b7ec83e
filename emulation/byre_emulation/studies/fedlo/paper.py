"""The figures of the FedLO paper: the best test accuracy over 30 rounds of 5 epochs, with 10 clients."""

METHODS = (
    "FedAvg C=0.1",
    "FedAvg C=0.2",
    "FedAvg C=0.5",
    "FedAvg C=1",
    "FedPSO",
    "FedSCA",
    "FedGWO",
    "FedLO",
)
_TABLE_1 = {
    "cifar10": (0.5740, 0.5919, 0.6001, 0.6022, 0.6936, 0.7141, 0.7207, 0.7403),
    "mnist": (0.9598, 0.9648, 0.9709, 0.9729, 0.9757, 0.9778, 0.9863, 0.9914),
    "rice-leaf": (0.8043, 0.8112, 0.8377, 0.8597, 0.8746, 0.8867, 0.8908, 0.9027),
    "warp": (0.7829, 0.7948, 0.8139, 0.8229, 0.8308, 0.8354, 0.8402, 0.8710),
}
LOSSES = (0.5, 0.2, 0.1)
# At each of those losses, for the last five methods.
_TABLE_2 = {
    "cifar10": (
        (0.5462, 0.5731, 0.5911),
        (0.6411, 0.6674, 0.6812),
        (0.6637, 0.6923, 0.7052),
        (0.6676, 0.6907, 0.7092),
        (0.6879, 0.7150, 0.7320),
    ),
    "mnist": (
        (0.9231, 0.9517, 0.9619),
        (0.9154, 0.9448, 0.9629),
        (0.9354, 0.9564, 0.9680),
        (0.9378, 0.9602, 0.9715),
        (0.9422, 0.9665, 0.9814),
    ),
    "rice-leaf": (
        (0.8157, 0.8411, 0.8521),
        (0.8184, 0.8416, 0.8612),
        (0.8454, 0.8695, 0.8796),
        (0.8435, 0.8729, 0.8857),
        (0.8617, 0.8825, 0.8932),
    ),
    "warp": (
        (0.7748, 0.8025, 0.8151),
        (0.7851, 0.8071, 0.8207),
        (0.7805, 0.8060, 0.8227),
        (0.7900, 0.8144, 0.8320),
        (0.8233, 0.8530, 0.8655),
    ),
}
COMMUNICATION_COST = 0.50  # FedLO's, against FedAvg's at C = 1


def accuracy(data: str, method: str, loss: float = 0) -> float | None:
    method = method.removesuffix(", as written")
    if data not in _TABLE_1 or method not in METHODS[3 * bool(loss) :]:
        return None
    place = METHODS.index(method)
    return _TABLE_2[data][place - 3][LOSSES.index(loss)] if loss else _TABLE_1[data][place]
