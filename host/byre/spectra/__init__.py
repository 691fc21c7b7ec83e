"""Regression on spectra: exact federated PLS and NNPLS. docs/reference/spectra.md describes both."""
