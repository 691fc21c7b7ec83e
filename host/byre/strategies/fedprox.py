"""FedProx (Li et al. 2020): each local step is pulled back towards the shared model.

With one local step there is nothing to pull back, and it is FedAvg.
"""

from byre.strategies import fedavg
from byre.windowed.learning.optimiser import LOCAL_RATE


class Strategy(fedavg.Strategy):
    def retention(self) -> float:
        # w <- w - rate * (gradient + mu * (w - shared)) shrinks the steps so far by rate * mu.
        return 1 - LOCAL_RATE * self.settings.proximal
