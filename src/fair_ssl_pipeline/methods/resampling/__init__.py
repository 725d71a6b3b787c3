"""FESF and Fair-SSL, which pseudo-label rows and then balance groups and outcomes."""

from fair_ssl_pipeline import moved

__getattr__ = moved.forward(__name__)
