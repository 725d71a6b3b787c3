"""Which files `predict` refuses, and which it only warns of."""

import json

import numpy as np
import pandas as pd
import pytest

from fair_ssl_pipeline.data.drift import profile
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.serving.answering import screen


def people(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": 40_000 * rng.lognormal(0, 0.5, rows),
            "age": rng.integers(18, 70, rows).astype(float),
            "years": rng.integers(0, 25, rows).astype(float),
            "kilos": 75 * rng.lognormal(0, 0.17, rows),
            "month": rng.integers(1, 7, rows).astype(float),
            "arrears": np.where(rng.random(rows) < 0.2, rng.random(rows), np.nan),
            "job": rng.choice(["cook", "clerk", "nurse"], rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(180, size=rows), "D"),
        }
    )


PAST, NEW = people(2000, 0), people(400, 1)
STORED = json.loads(json.dumps(profile(PAST, PAST[[]], pd.Series("yes", PAST.index, name="y"))))
RELEASE_1 = STORED | {
    "columns": [{k: v for k, v in each.items() if k != "scale"} for each in STORED["columns"]]
}
BROKEN = {
    "cents": ("income", NEW.assign(income=NEW.income * 100)),
    "thousands": ("income", NEW.assign(income=NEW.income / 1000)),
    "monthly": ("income", NEW.assign(income=NEW.income / 12)),
    "emptied": ("job", NEW.assign(job=None)),
    "mostly emptied": ("day", NEW.assign(day=NEW.day.where(NEW.index < 100))),
    "swapped": ("age", NEW.rename(columns={"age": "years", "years": "age"})),
    "recoded": ("job", NEW.assign(job=NEW.job.str[:2])),
}
NEEDS_SCALE = {
    "pounds": ("kilos", NEW.assign(kilos=NEW.kilos * 2.2)),
    "zeroed": ("income", NEW.assign(income=0.0)),
    "negated": ("income", NEW.assign(income=-NEW.income)),
}
ORDINARY = {
    "inflation": NEW.assign(income=NEW.income * 1.5),
    "the richest": people(4000, 2).nlargest(200, "income"),
    "newcomers": NEW.assign(years=0.0),
    "a later month": NEW.assign(month=12.0, day=NEW.day + pd.Timedelta(days=900)),
    "a new job": NEW.assign(job="pilot"),
    "nobody in arrears": NEW.assign(arrears=np.nan),
    "more blanks": NEW.assign(income=NEW.income.where(NEW.index % 3 > 0)),
}


@pytest.mark.parametrize("fault", BROKEN | NEEDS_SCALE)
def test_a_broken_file_is_refused_by_its_column_unless_allowed(fault):
    name, rows = (BROKEN | NEEDS_SCALE)[fault]
    for stored in (STORED, RELEASE_1) if fault in BROKEN else (STORED,):
        with pytest.raises(InputError, match=f"\n  '{name}' "):
            screen(stored, rows)
    assert any(warning.startswith(f"'{name}' ") for warning in screen(STORED, rows, True))
    screen(STORED, rows.head(5))  # A short file is at most warned of.


@pytest.mark.parametrize("change", ORDINARY)
@pytest.mark.parametrize("stored", [STORED, RELEASE_1], ids=["today", "release 1"])
def test_an_ordinary_change_only_warns(change, stored):
    (warning,) = screen(stored, ORDINARY[change])
    assert "differ from the training table" in warning and "'day'" not in warning


def test_the_same_population_gets_no_word():
    assert not any(screen(STORED, people(rows, rows)) for rows in (1, 20, 21, 50, 300, 5000))


def test_the_setting_excuses_only_the_columns_that_it_names():
    rows = NEW.assign(income=NEW.income * 100, job=None)
    with pytest.raises(InputError, match="'job' is blank") as refusal:
        screen(STORED, rows, ["Income"])
    assert "'income'" not in str(refusal.value)
    assert len(screen(STORED, rows, ["income", "job"])) == 2
    with pytest.raises(InputError, match="Did you mean 'income'"):
        screen(STORED, rows, ["incme"])
