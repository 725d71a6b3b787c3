"""The release. It is not in `__init__`, whose exports would then import it in a circle."""

__version__ = "0.3.0"
