"""Scoring, evaluating, measuring and simulating spectra."""
