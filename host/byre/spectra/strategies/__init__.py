"""Strategies for spectra, one to a file. `byre.strategies` says what a strategy is."""
