"""NNPLS, with every node starting from the same weights, and their updates averaged."""

import numpy as np

from byre.coordinator.phases import Steps
from byre.spectra.nnpls import Nnpls


class Strategy(Nnpls):
    _size = 0  # the nodes' mean count of samples, once it is known

    def round(self, number: int) -> Steps[None]:
        fleet = self.fleet
        for target, network in enumerate(self.networks):
            release, content = self.request(target, self._size)
            if fleet.masked:
                lanes = yield from fleet.total("update", release, 1 + len(network.weights), content)
                mean = lanes / len(fleet.members)
            else:
                replies = yield from fleet.ask("update", dict.fromkeys(fleet.members, release), content)
                updates = [update for reply in replies.values() if (update := self.update_in(reply, target))]
                if not updates:
                    continue
                mean = np.mean([np.r_[update] for update in updates], axis=0)
            self._size = round(mean[0])
            self.move(target, mean[1:])
