"""The estimators: `base.py`, then a folder for each family."""
