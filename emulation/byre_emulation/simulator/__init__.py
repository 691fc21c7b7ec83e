"""Synthetic dairy farms, for the demo and for tests. No figure from here describes a real herd."""

from byre_emulation.simulator.scripts import Fever, Outbreak, SlowIllness
from byre_emulation.simulator.simulation import Simulation, simulate

__all__ = ["Fever", "Outbreak", "Simulation", "SlowIllness", "simulate"]
