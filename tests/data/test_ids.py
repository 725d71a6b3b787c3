"""The id rules feed stored hashes. These values are release 2's, and must never change."""

import hashlib

import numpy as np
import pandas as pd
import pytest
from problems import refuses

from fair_ssl_pipeline.data.ids import NO_ID, answer_keys, monitor_hashes, split_hashes
from fair_ssl_pipeline.data.spellings import normalize_value

SALT = "00ff"
PINNED = [
    ("007", 0x828F78CECA1750E7, "7", 0x4F2CCAF4F4CFE2E6),
    ("7.0", 0x828F78CECA1750E7, "7", 0x4F2CCAF4F4CFE2E6),
    ("'7", 0xD64DE8A5240E03A3, "7", 0x4F2CCAF4F4CFE2E6),
    ("1,007", 0x5DF8485F07D8FA8C, "1,007", 0x879AB74F5ADF13B7),
    ("1e3", 0x02F26B76F8FA2069, "1e3", 0xABAB4CB4230C6D7F),
    (" A07 ", 0xF48A44313E9FD679, "a07", 0xBC3DD061FD32660D),
    ("0B", 0x754F854DE3C27284, "b", 0xF970F57F25064C95),
    ("TRUE", 0x7637BA9F0342FCF6, "true", 0xD9060EA540440C59),
    ("Zoë", 0xE26DAB8553363352, "zoë", 0x564F7FE536E64075),
    ("0", 0xB4B2797457A0A6E4, "", 0xB5EBB5057BF8D778),
]
IDS, SPLIT, ANSWERS, MONITOR = map(list, zip(*PINNED, strict=True))


def test_the_splits_rule_is_frozen():
    assert split_hashes(pd.Index(IDS)).tolist() == SPLIT


def test_the_answers_rule_is_frozen():
    assert answer_keys(IDS).tolist() == ANSWERS


def test_the_monitors_rule_is_frozen():
    assert monitor_hashes(pd.Series([*IDS, None]), SALT).tolist() == [*MONITOR, NO_ID]
    assert not set(monitor_hashes(pd.Series(IDS), "ff00").tolist()) & set(MONITOR)


@pytest.mark.parametrize(
    ("pair", "are_one"),
    [
        (["007", "7.0"], [True, True, True]),
        (["A7", "a7"], [True, True, False]),
        (["'7", "7"], [False, True, True]),
        (["1,007", "1007"], [False, False, True]),
        (["1e3", "1000"], [True, False, False]),
    ],
)
def test_the_rules_disagree_as_the_module_says(pair, are_one):
    keys = split_hashes(pd.Index(pair)), answer_keys(pair), monitor_hashes(pd.Series(pair), SALT)
    assert [first == second for first, second in keys] == are_one


def test_the_monitor_refuses_ids_that_a_spreadsheet_has_rounded():
    with refuses("rounded_ids"):
        monitor_hashes(pd.Series(["1.23457E+15"]), SALT)


def test_the_short_cut_for_plain_ids_changes_no_hash():
    rng = np.random.default_rng(0)
    ids = ["".join(rng.choice(list("0019.eE+-_aN é"), size)) for size in rng.integers(1, 7, 5000)]
    ids += ["TRUE", "false", "NaN", "inf", "1" * 40, "12\n", "ſ", "١٢"]
    keys = [normalize_value(each).lstrip("0").encode() for each in ids]
    expected = b"".join(hashlib.blake2b(key, digest_size=8).digest() for key in keys)
    assert split_hashes(pd.Index(ids)).tobytes() == expected
