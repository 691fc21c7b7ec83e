"""The windowed family's strategies, one to a file. `byre.coordinator.planner` says what a file holds."""
