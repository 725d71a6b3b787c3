"""When two pieces of text are one value, or one column's name. It imports no pydantic."""

import hashlib
import re
import unicodedata
from functools import lru_cache
from typing import Literal

from fair_ssl_pipeline.sample import label_key

Kind = Literal["number", "category", "date"]

REMEMBERED = 1 << 15  # A server folds the same names and spellings for every request.
ALIAS = re.compile(r"\(rare [0-9a-f]{8}\)")
_PLAIN = str.maketrans("‘’“”‐–—", "''\"\"---")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))


def tidy(text: str) -> str:
    """Return text without stray spaces and invisible marks, with its accents in one form."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


@lru_cache(maxsize=REMEMBERED)
def fold(text: str) -> str:
    """Return the key under which spellings of one value meet: case, spaces and 1 or 1.0 aside."""
    key = (label_key(tidy(unicodedata.normalize("NFKC", text))) or "").casefold()
    return {"true": "1", "false": "0"}.get(key, key)


def plain_marks(text: str) -> str:
    """Return text with straight quotes and hyphens."""
    return text if text.isascii() else text.translate(_PLAIN)


def alias(value: str, column: str = "") -> str:
    """Return a digest to store in place of a rare value that must be recognised later.

    >>> alias("No - rang twice") == alias("no – RANG twice") == alias(alias("no - rang twice"))
    True
    """
    if ALIAS.fullmatch(value):
        return value
    key = f"{column}={plain_marks(fold(value))}".encode(errors="replace")
    return f"(rare {hashlib.sha256(key).hexdigest()[:8]})"


def column_key(name: object) -> str:
    """Return the key under which spellings of a column's name meet: loan_id and "Loan ID"."""
    return fold(str(name).replace("_", " ")) or str(name)


def name_words(name: object) -> list[str]:
    """Return the words and numbers of a name, in lower case.

    >>> name_words("homeZipCode_2")
    ['home', 'zip', 'code', '2']
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return re.findall(r"\d+|[^\W\d_]+", spaced.casefold())
