"""Thin Kedro nodes, one folder per pipeline."""
