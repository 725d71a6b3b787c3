"""One table, spelled and ordered in many ways, gets one audit as a file and as Python's values."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

from fair_ssl_pipeline import audit
from fair_ssl_pipeline.commands import file_audit
from fair_ssl_pipeline.commands.main import main
from fair_ssl_pipeline.sample import typed

ROWS = 900
SEEDS = 60
_rng = np.random.default_rng(0)
_sex, _good = _rng.choice(["female", "male"], ROWS), _rng.random(ROWS) < 0.6
_is_hired = _rng.random(ROWS) < 0.2 + 0.3 * _good + 0.25 * (_sex == "male")
CLEAN = pd.DataFrame(
    {
        "sex": pd.Series(_sex).mask(_rng.random(ROWS) < 0.1),
        "hired": np.where(_is_hired, "yes", "no"),
        "stayed": pd.Series(np.where(_good, "yes", "no")).mask(_rng.random(ROWS) < 0.2),
    }
)
SPELLINGS = {
    "yes": ["yes", "Yes", "YES ", "Y", "yes."],
    "no": ["no", "No", " NO", "n", "no."],
    "female": ["female", "Female", "FEMALE\xa0", "F", "female."],
    "male": ["male", "Male", " MALE", "m", "male."],
}
TRUTHS = {
    "yes": ["1", "True", "TRUE", "1.0", "true"],
    "no": ["0", "False", "FALSE", "0.0", "false"],
}
BLANKS = ["", "n/a", "NULL", "?", "Unknown", "nan", "-", "missing"]
CONTAINERS = [
    lambda column: column,
    list,
    lambda column: column.to_numpy(str),
    lambda column: column.astype(object),
    lambda column: np.ma.masked_equal(column.to_numpy(str), ""),
    pl.from_pandas,
]
WRITERS = {
    "a.csv": lambda table, path: table.to_csv(path, index=False),
    "a.txt": lambda table, path: table.to_csv(path, sep=";", index=False, quoting=1),
    "a.tsv": lambda table, path: table.to_csv(path, sep="\t", index_label=False),
    "a.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "a.parquet": lambda table, path: table.to_parquet(path, index=False),
}


def respelled(table, spellings, rng):
    def column(values, blanks):
        styles = rng.choice(rng.choice(5, rng.integers(1, 4)), len(values))
        blank = rng.choice(rng.choice(blanks, 2), len(values))
        cells = zip(values, styles, blank, strict=True)
        return [spellings[v][style] if v in spellings else str(b) for v, style, b in cells]

    blanks = {"sex": [*BLANKS, "Prefer not to say"], "hired": BLANKS, "stayed": [*BLANKS, "-1"]}
    return pd.DataFrame({name: column(table[name], blanks[name]) for name in table})


def figures(record):
    [column] = record["columns"]
    groups = sorted((each["rows"], each["selection_rate"]) for each in column["groups"])
    return record["verdict"], record["gap"], record["labeled_rows"], groups


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_file_and_pythons_values_get_the_same_audit(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("fair_ssl_pipeline.auditing.result.AuditResult.to_html", lambda _: "")
    rng = np.random.default_rng(seed)
    spellings = SPELLINGS | (TRUTHS if seed % 3 == 0 else {})
    table = respelled(CLEAN.sample(frac=1, random_state=seed), spellings, rng)
    asked = {
        "constraint": rng.choice(["demographic_parity", "equalized_odds"]).item(),
        "blanks": "group",
    }
    expected = figures(
        audit(CLEAN.hired, CLEAN.sex, y_true=CLEAN.stayed, pos_label="yes", **asked).to_dict()
    )

    hired, stayed = (
        next(cell for cell in table[name] if cell in spellings["yes"])
        for name in ("hired", "stayed")
    )
    name = list(WRITERS)[seed % len(WRITERS)]
    WRITERS[name](table[rng.permutation(table.columns)], tmp_path / name)
    flags = {"decision": "hired", "positive": [hired], "sensitive": ["sex"]}
    flags |= {"outcome": "stayed", "outcome_positive": [stayed]}
    file_audit.run(tmp_path / name, tmp_path, flags | asked, ll144=False)
    assert figures(json.loads((tmp_path / "audit.json").read_text("utf-8"))) == expected

    sex, decided, y = (CONTAINERS[rng.integers(len(CONTAINERS))](table[name]) for name in table)
    assert figures(audit(decided, sex, y_true=y, pos_label=hired, **asked).to_dict()) == expected


def test_with_no_reading_the_spellings_are_other_groups():
    sex = CLEAN.sex.mask(CLEAN.index % 2 == 0, CLEAN.sex.str.title())
    assert len(audit(CLEAN.hired, sex).by_group) == 3  # with the blanks
    assert len(audit(CLEAN.hired, typed(sex)).by_group) == 5


@pytest.mark.parametrize("flags", ["--decision a --decision=b", "--day-first --month-first"])
def test_a_flag_that_is_given_twice_is_refused(flags):
    result = CliRunner().invoke(
        main, ["audit", "a.csv", "--drop", "a", "--drop", "b", *flags.split()]
    )
    assert result.exit_code == 2 and f"{flags.split()[0]} " in result.output
    assert "more than once" in result.output and "--drop" not in result.output
