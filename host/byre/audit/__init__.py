"""Each farm's append-only, hash-chained log, and the compliance report that is drawn from it."""
