"""The node: sense, window, score, train, privatise, sparsify, send. Runs on MicroPython and CPython."""
