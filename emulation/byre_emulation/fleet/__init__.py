"""A fleet of emulated nodes, and the faults that can strike it."""
