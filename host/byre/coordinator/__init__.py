"""The coordinator: one round engine, its store, and their connection to the broker."""
