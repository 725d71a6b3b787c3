"""The fair decision rule and the search for it."""

from fair_ssl_pipeline import moved

__getattr__ = moved.forward(__name__)
