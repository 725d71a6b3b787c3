"""A user's folder: writing one, reading its settings, locking it and upgrading it."""
