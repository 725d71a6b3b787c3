"""Sweeps, tuning and the papers' studies. Only their own two pipelines import this."""
