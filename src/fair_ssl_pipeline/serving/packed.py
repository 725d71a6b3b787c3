"""Fitted objects that travel as the bytes of a saved file, and are built only when used.

A run saves and loads its selected model several times. Doing so for each fold's fit as well
would take longer than fitting them, and scoring never needs them.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from fair_ssl_pipeline.serving.saving import load_object, save_object

_KEPT = 2  # the challenger's and the champion's
_built: dict[bytes, tuple[Any, ...]] = {}


class Packed(Sequence):
    """A tuple of fitted objects."""

    def __init__(self, content: bytes, size: int) -> None:
        self.content, self.size = content, size

    @classmethod
    def of(cls, objects: Sequence[Any]) -> Self:
        """Pack the objects, unless they are packed already."""
        if isinstance(objects, cls):
            return objects
        with tempfile.TemporaryDirectory() as scratch:
            save_object(tuple(objects), file := Path(scratch) / "packed.skops")
            content = file.read_bytes()
        _keep(content, tuple(objects))
        return cls(content, len(objects))

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        if self.content not in _built:
            with tempfile.TemporaryDirectory() as scratch:
                (file := Path(scratch) / "packed.skops").write_bytes(self.content)
                _keep(self.content, load_object(file))
        return _built[self.content][index]


def _keep(content: bytes, objects: tuple[Any, ...]) -> None:
    _built[content] = objects
    while len(_built) > _KEPT:
        del _built[next(iter(_built))]
