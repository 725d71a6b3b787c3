"""CGL and its follow-up: fill the blank groups, then fit a method that needs them all."""

from fair_ssl_pipeline import moved

__getattr__ = moved.forward(__name__)
