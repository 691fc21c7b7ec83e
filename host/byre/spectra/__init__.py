"""Regression on spectra: exact federated PLS and NNPLS. docs/spectra.md describes both."""
