"""An audit for its reader: the sentences, the plots and the HTML page."""

from fair_ssl_pipeline import moved

__getattr__ = moved.forward(__name__)
