"""Which nodes are asked in each round, when a strategy asks only some."""

import numpy as np


def take_turns(nodes: list[str], fraction: float, rounds: int, rng: np.random.Generator) -> list[list[str]]:
    """A sample for each round. Nodes take turns, so each knows its share in advance."""
    size = max(1, round(fraction * len(nodes)))
    samples: list[list[str]] = []
    waiting: list[str] = []
    for _ in range(rounds):
        chosen, waiting = waiting[:size], waiting[size:]
        if short := size - len(chosen):
            waiting = [nodes[i] for i in rng.permutation(len(nodes))]
            extra = [node for node in waiting if node not in chosen][:short] if chosen else waiting[:short]
            taken = set(extra)
            chosen, waiting = chosen + extra, [node for node in waiting if node not in taken]
        samples.append(sorted(chosen))
    return samples
