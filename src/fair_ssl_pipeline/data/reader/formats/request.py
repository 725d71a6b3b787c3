"""What every loader is asked for, and how it refuses a file."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fair_ssl_pipeline.errors import InputError, listing


@dataclass(frozen=True)
class Request:
    """The arguments of `load`."""

    wanted: Collection[str]
    encoding: str
    sheet: str | None
    sheet_is_optional: bool
    to_score: bool


@contextmanager
def refusing(
    path: Path, form: str, faults: tuple[type[Exception], ...] = (Exception,)
) -> Iterator[None]:
    """Turn a reader's failure into a refusal. A damaged binary file can raise any type."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except faults as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{path.name!r} cannot be read as {form}: {cause}") from error


def best_table(scores: Mapping[str, tuple[int, ...]], kind: str) -> str:
    """Return the sheet or file with the most wanted columns, which each score starts with."""
    best = max(scores, key=scores.__getitem__)
    tied = [name for name, score in scores.items() if score[0] == scores[best][0] > 0]
    if len(tied) > 1:
        raise InputError(
            f"The {kind} {listing(tied)} all have the table's columns. "
            "Name one in `sheet` (--sheet in fair-ssl init)."
        )
    return best
