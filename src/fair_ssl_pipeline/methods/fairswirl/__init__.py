"""FairSwiRL: a fair representation, learnt from labeled and unlabeled rows."""

from fair_ssl_pipeline import moved

__getattr__ = moved.forward(__name__)
