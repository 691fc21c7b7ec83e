"""Emulated boards, simulated farms and the fleet that runs them."""
