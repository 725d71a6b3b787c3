"""The loop of suggest, fill in and ingest, without Kedro."""

import json
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from problems import refuses

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.lifecycle import tables
from fair_ssl_pipeline.lifecycle.config import DatasetSettings, SplitSettings
from fair_ssl_pipeline.lifecycle.labeling import sheet, suggesting
from fair_ssl_pipeline.lifecycle.labeling.ledger import LEDGER
from fair_ssl_pipeline.lifecycle.labeling.sheet import SHEET, TICKET
from fair_ssl_pipeline.lifecycle.labeling.suggesting import labeling_section
from fair_ssl_pipeline.lifecycle.tables import (
    answers_in,
    cross_rows,
    is_from,
    load_table,
    split_table,
)
from fair_ssl_pipeline.methods import labeling

pytestmark = pytest.mark.slow

ROWS, NONE = 400, DatasetSettings()
TABLE = {"target": "ill", "positive": "sí", "negative": "no", "sensitive": "sex", "id": "id"}
TABLE["features"] = {"age": "number", "purpose": "category"}


class Clinic:
    """A workspace whose export starts with no outcome, and someone who can look each one up."""

    def __init__(self, root, ids=None, mode="own", **settings):
        rng = np.random.default_rng(0)
        self.root, self.split = root, SplitSettings(mode=mode)
        self.table = TableDescription.parse(TABLE | settings)
        self.export = pd.DataFrame(
            {
                "id": [f"{row:05}" for row in range(ROWS)] if ids is None else ids,
                "age": rng.permutation(ROWS),
                "purpose": rng.choice(["check", "=pain"], ROWS),
                "sex": rng.choice(["f", "m"], ROWS),
                "day": pd.date_range("2024-01-01", periods=ROWS),
                "ill": None,
            }
        )
        self.truth = np.where(self.export.age + rng.normal(0, 60, ROWS) > 200, "sí", "no")

    def suggest(self, n=30, **options):
        found = suggesting.suggest(
            self.root, self.export, NONE, self.table, self.split, n, **options
        )
        self.said = found
        return pd.read_csv(self.root / SHEET, dtype=str, keep_default_na=False)

    def places(self, lines):
        by = "age" if "age" in lines else "id"
        rows = {str(value).lstrip("'"): at for at, value in enumerate(self.export[by])}
        return [rows[value.lstrip("'")] for value in lines[by]]

    def filled(self, lines):
        return lines.assign(ill=self.truth[self.places(lines)])

    def save(self, lines, **options):
        lines.to_csv(self.root / SHEET, index=False, **options)

    def round(self, n=30):
        self.save(lines := self.filled(self.suggest(n)))
        return lines

    def load(self):
        return load_table(self.export, NONE, self.table, self.root)

    def has_exactly(self, *sheets):
        rows, at = self.load(), sorted(row for each in sheets for row in self.places(each))
        return np.flatnonzero(rows.labeled).tolist() == at and (rows.y[at] == self.truth[at]).all()


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    """Typing the export's cells is most of the time, and one test reads one export many times."""
    read, ingest = {}, tables.read_frame

    def read_once(frame, description):
        key = pd.util.hash_pandas_object(frame).to_numpy().tobytes()
        return read.get(key) or read.setdefault(key, ingest(frame, description))

    monkeypatch.setattr(tables, "read_frame", read_once)
    monkeypatch.setattr(labeling, "POOL_ROWS", 200)


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path)


@pytest.mark.parametrize("settings", [{"negative": []}, {"mode": "time", "time": "day"}])
def test_answers_add_up_over_rounds_and_each_stays_on_its_side(tmp_path, settings):
    clinic = Clinic(tmp_path, **settings)
    with pytest.raises(InputError, match=r"hold none.*fair-ssl suggest 100.*'ill'"):
        split_table(clinic.load(), clinic.split)
    first, second = clinic.round(), clinic.round()
    assert clinic.has_exactly(first, second)
    assert "30 answers" in clinic.said.so_far

    clinic.export = clinic.export.sample(frac=1, random_state=0)  # the next export
    lines, sides = pd.concat([first, second]), split_table(clinic.load(), clinic.split)
    ids = [set(side.table.id[side.labeled]) for side in sides[:3]]
    assert ids[0] == set(lines.id[lines.purpose == "training"]) and sides.train.chosen.sum() == 36
    assert ids[1] | ids[2] == set(lines.id[lines.purpose == "evidence"])
    assert len(ids[1]) == len(ids[2]) == 12


def test_no_held_out_outcome_has_a_say_in_the_choice(tmp_path):
    chosen = []
    for spoilt in ("nothing", "evidence", "training"):
        (root := tmp_path / spoilt).mkdir()
        lines = (clinic := Clinic(root)).filled(clinic.suggest(150))
        clinic.save(lines.assign(ill=lines.ill.mask(lines.purpose == spoilt, "no")))
        chosen.append(clinic.suggest().id.tolist())
    assert chosen[0] == chosen[1] != chosen[2]


def test_neither_chosen_nor_passed_over_rows_become_evidence_when_the_export_fills(tmp_path):
    clinic = Clinic(tmp_path, mode="cross")
    clinic.export.loc[:49, "ill"] = clinic.truth[:50]
    lines = clinic.suggest()
    clinic.save(lines.assign(purpose="evidence"))  # Nothing is answered, and the column is edited.
    clinic.export["ill"] = clinic.truth
    rows = cross_rows(clinic.load(), clinic.split)
    assert rows.labeled.all() and rows.chosen.sum() == 18
    assert (rows.as_evidence().labeled == (rows.folds >= 3) | (np.arange(ROWS) < 50)).all()

    test = split_table(clinic.load(), SplitSettings(seed=1)).test
    assert test.chosen.any() and not test.labeled[test.chosen].any()


@pytest.mark.parametrize(
    "options", [{"sep": ";", "encoding": "cp1252"}, {"sep": "\t", "encoding": "utf-16"}, "xlsx", {}]
)
def test_the_sheet_is_read_however_a_spreadsheet_saved_it(clinic, options):
    lines = clinic.filled(clinic.suggest())
    saved = lines.assign(id=lines.id.astype(int), ill=lines.ill.str.upper() + " ", note="seen, ok")
    saved = saved.iloc[::-1, ::-1].drop(columns=[] if options else [TICKET, "purpose"])
    if options == "xlsx":
        saved.to_excel((clinic.root / SHEET).with_suffix(".xlsx"), index=False)
    else:
        clinic.save(saved, **options)
    assert clinic.has_exactly(lines)
    clinic.suggest()
    assert clinic.has_exactly(lines) and [*sheet.find_sheets(clinic.root / SHEET.parent)] == [
        clinic.root / SHEET
    ]


def test_ids_that_a_spreadsheet_would_run_or_round_come_back(tmp_path):
    ids = [f"=A{row}" if row % 2 else str(10**17 + row) for row in range(ROWS)]
    lines = (clinic := Clinic(tmp_path, ids)).filled(clinic.suggest())
    assert not lines.id.str.startswith("=").any() and lines.id.str.startswith("'=").any()
    for spoilt in ("1.00E+17", str(10**17)):
        clinic.save(lines.assign(id=lines.id.str.replace(r"^\d+$", spoilt, regex=True)))
        assert clinic.has_exactly(lines)


def test_an_answer_stays_with_its_visit_when_ids_repeat(tmp_path):
    clinic = Clinic(tmp_path, [f"p{row // 4}" for row in range(ROWS)])
    lines = clinic.round()
    assert set(lines["purpose (table)"]) == {"check", "'=pain"}
    clinic.export, clinic.truth = clinic.export[::-1], clinic.truth[::-1]
    assert clinic.has_exactly(lines)

    clinic.export = clinic.export[clinic.export.age != int(lines.age[0])]
    rows = clinic.load()
    assert rows.y.count() == 29 and "1 answer(s)" in rows.warnings[-1]


def test_a_conflict_is_reported_and_an_answer_can_be_corrected(clinic):
    first, second = clinic.round(), clinic.round()
    (at, *_), name = clinic.places(first), first.id[0]
    other = {"sí": "no", "no": "sí"}[first.ill[0]]
    clinic.export.loc[clinic.places(first)[:2], "ill"] = [other, first.ill[1]]
    rows = clinic.load()
    assert rows.y[at] == other and "1 answer(s)" in rows.warnings[-1]
    assert "conflict" in rows.warnings[-1] and name not in rows.warnings[-1]
    clinic.suggest()
    assert repr(name) in str(clinic.said.warnings[-1])

    corrections = {"id": [name, second.id[0]], "ill": [other, "unknown"]}
    clinic.save(pd.DataFrame(corrections))
    again = clinic.suggest(ROWS)
    rows = clinic.load()
    assert not any("conflict" in warning for warning in rows.warnings) and rows.y.count() == 59
    assert len(again) == ROWS - 60


def test_new_answers_make_the_table_stale_and_new_questions_do_not(clinic):
    def is_fresh(rows):
        return is_from(
            {"origin": rows.origin, "description": TABLE}, NONE, clinic.table, clinic.root
        )

    before, lines = clinic.load(), clinic.filled(clinic.suggest())
    assert is_fresh(before) and clinic.load().fingerprint == before.fingerprint
    clinic.save(lines)
    after = clinic.load()
    assert not is_fresh(before) and is_fresh(after)
    answers_in(clinic.root, NONE, clinic.table).save()
    clinic.save(lines.assign(ill=lines.ill.mask(lines.index == 0, "unknown")))
    assert not is_fresh(after) and clinic.load().y.count() == 29
    clinic.save(lines)
    clinic.suggest()
    assert is_fresh(after) and clinic.load().fingerprint == after.fingerprint


def test_skipped_evidence_is_asked_for_again(clinic):
    lines = clinic.filled(clinic.suggest())
    clinic.save(lines[:15])
    skipped = lines[15:].query("purpose == 'evidence'")
    assert len(skipped) == 6 and set(skipped.id) < set(clinic.suggest().id)


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda t: t.assign(ill=t.ill.mask(t.index == 4, "maybe")), "unknown_answer"),
        (lambda t: t.assign(id=sorted(t.id)), "ticket_of_another_id"),
        (lambda t: t[:1].assign(id=min({"00001", "00002"} - {*t.id})), "ticket_of_another_id"),
        (lambda t: t.drop(columns="ill"), "unreadable_sheet"),
        (lambda t: pd.concat([t, t[:1].assign(ill="unknown")]), "two_answers"),
        (lambda t: pd.DataFrame({"id": ["77777"], "ill": "no"}), "unknown_id"),
    ],
)
def test_a_faulty_sheet_is_refused_and_nothing_is_lost(clinic, spoil, code):
    clinic.save(spoil(clinic.filled(clinic.suggest())))
    files = {path: path.read_bytes() for path in clinic.root.rglob("*.*")}
    with refuses(code):
        clinic.suggest()
    assert files == {path: path.read_bytes() for path in clinic.root.rglob("*.*")}


def test_a_slip_is_found_by_its_row(clinic):
    lines = clinic.filled(clinic.suggest())
    clinic.save(lines.assign(ill=lines.ill.mask(lines.index == 4, "maybe")))
    with refuses("unknown_answer", answer="maybe", where="row 6 of to_label.csv"):
        clinic.load()


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"format_version": 3}, "newer_format"),
        ({"asks": 1}, "damaged_answers"),
        ({"target": "x"}, "answers_of_another_column"),
    ],
)
def test_a_ledger_that_does_not_fit_is_refused(clinic, change, code):
    clinic.round()
    path = clinic.root / LEDGER
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with refuses(code):
        clinic.load()


def test_no_chosen_row_stands_in_for_evidence_that_was_asked_for(clinic):
    clinic.save(lines := clinic.filled(clinic.suggest(310, evidence=300)))
    assert clinic.said.training == 10 and 100 < clinic.said.evidence == len(lines) - 10 < 200
    with refuses("no_evidence_left"):
        clinic.suggest(5, evidence=5)
    assert len(clinic.suggest(5)) == 5


def test_suggest_says_what_it_needs(tmp_path):
    with refuses("suggest_needs_an_id"):
        Clinic(tmp_path, id=None).suggest()
    with refuses("evidence_over_total"):
        Clinic(tmp_path).suggest(evidence=31)
    assert not list(Path(tmp_path).iterdir())


def test_the_report_hears_of_the_chosen_rows_and_of_the_next(clinic):
    clinic.round(50)
    section = labeling_section(split_table(clinic.load(), clinic.split).train)
    assert section["labels"] == section["chosen"] == 30
    assert section["interval"][0] < section["gain"] < section["interval"][1]


def ingest(clinic):
    """What a run does: read the answers and store them."""
    answers = answers_in(clinic.root, NONE, clinic.table)
    read = answers.merged_into(tables.read_source(clinic.export, NONE, clinic.table))
    answers.save()
    clinic.warnings = " ".join(map(str, read.problems))
    return read.table.ill


def flipped(lines):
    return lines.assign(ill=lines.ill.map({"sí": "no", "no": "sí"}))


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize(
    "name", ["to_label.csv", "to_label (1).csv", "Ana.csv", "Ana.xlsx", "labeled/to_label-1.csv"]
)
def test_answers_add_up_whichever_copy_they_come_in(clinic, name, is_late):
    lines = clinic.filled(clinic.suggest())
    clinic.save(lines.assign(ill=lines.ill[:15]))
    assert ingest(clinic).count() == 15
    if is_late:
        clinic.suggest()
    path, rest = clinic.root / SHEET.parent / name, lines.assign(ill=lines.ill[15:])
    path.parent.mkdir(exist_ok=True)
    (clinic.root / SHEET).with_name("predictions.csv").write_text("id,ill\n00001,maybe\n")
    (clinic.root / SHEET).with_name("~$to_label.xlsx").write_text("Excel's lock")
    (rest.to_excel if name.endswith("xlsx") else rest.to_csv)(path, index=False)
    assert clinic.has_exactly(lines)
    assert not set(clinic.suggest().id) & set(lines.id) and clinic.has_exactly(lines)


def test_copies_that_disagree_are_never_settled_in_silence(clinic):
    lines, copy = clinic.round(), (clinic.root / SHEET).with_name("Ana.csv")
    flipped(lines[:1]).to_csv(copy, index=False)
    with pytest.raises(InputError, match=r"Ana\.csv.*to_label\.csv"):
        ingest(clinic)
    copy.unlink()
    clinic.suggest()
    flipped(lines[:1]).to_csv(copy, index=False)
    with refuses("answer_changed_in_a_copy"):
        ingest(clinic)

    clinic.save(flipped(lines[:1]))
    assert ingest(clinic)[clinic.places(lines)[0]] != lines.ill[0]
    assert "replaced" in clinic.warnings and lines.id[0] in clinic.warnings
    clinic.suggest()  # The first answer is still in labeled/, and does not come back.
    assert ingest(clinic)[clinic.places(lines)[0]] != lines.ill[0]
    assert json.loads((clinic.root / LEDGER).read_text())["asks"][0]["replaced"] == [lines.ill[0]]


def test_a_sheet_with_only_notes_is_kept_and_stays_private(clinic):
    clinic.save(clinic.suggest().assign(notes="phoned twice"))
    (path := clinic.root / SHEET).chmod(0o640)
    typed, mode = path.read_bytes(), stat.S_IMODE(path.stat().st_mode)
    clinic.suggest()
    (kept,) = (clinic.root / sheet.ARCHIVE).iterdir()
    assert kept.read_bytes() == typed != path.read_bytes()
    assert {stat.S_IMODE(each.stat().st_mode) for each in (kept, path)} == {mode}


def test_a_sheet_that_is_saved_while_suggest_runs_is_not_replaced(clinic, monkeypatch):
    lines, choose = clinic.filled(clinic.suggest()), suggesting._choose
    monkeypatch.setattr(suggesting, "_choose", lambda *given: clinic.save(lines) or choose(*given))
    with refuses("sheet_saved_meanwhile"):
        clinic.suggest()
    assert clinic.has_exactly(lines)


def test_answers_follow_people_through_a_renumbering_even_on_a_late_sheet(clinic):
    lines = clinic.filled(clinic.suggest())
    people, ids = clinic.places(lines), clinic.export.id.copy()
    clinic.save(lines[:15].drop(columns=TICKET))
    ingest(clinic)
    clinic.export["id"] = np.roll(ids, 1)
    assert ingest(clinic).dropna().to_dict() == dict(zip(people, lines.ill[:15], strict=False))
    assert "new id" in clinic.warnings
    clinic.suggest()

    clinic.save(lines[15:].drop(columns=TICKET))
    with refuses("ambiguous_id"):
        ingest(clinic)
    clinic.save(lines)
    for clinic.export["id"] in (np.roll(ids, 1), ids):
        assert ingest(clinic).dropna().to_dict() == dict(zip(people, lines.ill, strict=True))


def test_withheld_answers_return_with_their_rows_or_on_the_users_word(clinic):
    lines, first = clinic.round(), clinic.export
    other = first.assign(age=first.age + 1000, purpose="other")
    for clinic.export, count in ((other, 0), (first, 30), (other, 0)):
        assert ingest(clinic).count() == count and ("withheld" in clinic.warnings) == (not count)
    clinic.suggest(trust_ids=True)
    assert clinic.has_exactly(lines)


def test_a_visit_that_is_updated_is_known_by_its_time(tmp_path):
    clinic = Clinic(tmp_path, [f"p{row // 4}" for row in range(ROWS)], time="day")
    people = clinic.places(clinic.round())
    clinic.export["age"] += 1
    assert sorted(people) == ingest(clinic).dropna().index.tolist()
