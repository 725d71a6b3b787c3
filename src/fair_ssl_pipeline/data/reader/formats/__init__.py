"""Load the cells of a file, without typing them. Each kind of file has a module."""

from fair_ssl_pipeline.data.reader.formats.loading import load

__all__ = ["load"]
