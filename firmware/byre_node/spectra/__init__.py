"""A node that scores and trains on spectra. It is a program of its own, so it loads no windowed code.

All of it is integer arithmetic, so every target gives the same bits. A spectrum enters in `node`, becomes
levels in `kernels`, is scored by `scorer`, and is kept by `samples`. `trainer` answers the coordinator.
"""
