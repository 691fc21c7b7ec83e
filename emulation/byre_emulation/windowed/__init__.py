"""Scoring, evaluating and measuring windowed tasks."""
