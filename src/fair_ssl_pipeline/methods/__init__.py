"""One scikit-learn estimator per file, on the base in `base.py`."""
