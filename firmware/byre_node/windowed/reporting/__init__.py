"""Scores on their way to the coordinator."""
