"""A grid of fits: its settings, its cells, and running them here or on a cluster."""
