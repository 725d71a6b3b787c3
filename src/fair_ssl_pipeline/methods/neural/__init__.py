"""The base of every network, and the papers' fair networks: MFD, FairHSIC, LBC and VFAE."""

from fair_ssl_pipeline import moved

__getattr__ = moved.forward(__name__)
