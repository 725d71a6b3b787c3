"""The three rules for when two spellings of an id are one. They are frozen.

Each feeds hashes that workspaces have stored, so none may change, not even to agree with another.

    ids              split   answers   monitor
    007 and 7.0      one     one       one
    A7 and a7        one     one       two
    '7 and 7         two     one       one
    1,007 and 1007   two     two       one
    1e3 and 1000     one     two       two
"""

import hashlib
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.spellings import normalize_value
from fair_ssl_pipeline.errors import InputError, listing

NO_ID = 0  # the monitor's hash of a blank
# `normalize_value` is slow, and only lowers the case of ASCII that is no number or truth value.
_IS_PLAIN_WORD = re.compile(
    r"(?![+-]?[0-9.]+(?:e[+-]?[0-9]+)?$|true$|false$)[!-~]+", re.ASCII | re.IGNORECASE
).fullmatch


def split_hashes(ids: pd.Index) -> np.ndarray:
    """The split's 64 bits for each id. A change would move training rows among the test rows."""
    digests, empty = [], hashlib.blake2b(digest_size=8)
    for text in map(str, ids.tolist()):
        is_plain = (text.isdecimal() and text.isascii()) or _IS_PLAIN_WORD(text)
        state = empty.copy()  # Twice as fast as a new one.
        # A spreadsheet turns 00012 into 12.
        state.update((text.lower() if is_plain else normalize_value(text)).lstrip("0").encode())
        digests.append(state.digest())
    return np.frombuffer(b"".join(digests), dtype="<u8")


def answer_keys(ids: pd.Series | Sequence[str]) -> pd.Series:
    """The text by which an answer finds its row. A change would part answers from their people.

    A sheet writes =A1 with a leading ', so that a spreadsheet does not run it.
    """
    text = pd.Series(ids, dtype="str").str.strip().str.removeprefix("'").str.lower()
    return text.str.replace(r"^(\d+)\.0+$", r"\1", regex=True).str.lstrip("0")


def monitor_hashes(ids: pd.Series, salt: str) -> np.ndarray:
    """The monitor's 64 bits for each id, under a key in hex. A change would count rows twice."""
    text = ids.astype("str").str.strip().str.removeprefix("'")
    if len(lost := text[text.str.fullmatch(r"\d(?:[.,]\d+)?E\+\d+")]):
        raise InputError(
            "The ids {ids} have lost their last digits in a spreadsheet. Export the file again, "
            "with that column as text.",
            code="rounded_ids",
            ids=listing(lost.unique(), 3),
        )
    text = text.mask(text.str.fullmatch(r"\d{1,3}(?:,\d{3})+"), text.str.replace(",", ""))
    text = text.str.replace(r"^0*(\d+)(?:\.0+)?$", r"\1", regex=True)
    key, blank = bytes.fromhex(salt), NO_ID.to_bytes(8)
    digests = [
        hashlib.blake2b(each.encode(), digest_size=8, key=key).digest() if each else blank
        for each in text.fillna("").tolist()
    ]
    return np.frombuffer(b"".join(digests), dtype="<u8")
