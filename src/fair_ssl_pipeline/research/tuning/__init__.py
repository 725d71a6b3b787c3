"""Bayesian search for a model's settings."""
