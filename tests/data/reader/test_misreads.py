"""Ordinary tables that invite a wrong reading, each beside one that must be left alone."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from problems import refuses
from tables import changed, init, loans, save

from fair_ssl_pipeline.data.dataset import table_fingerprint
from fair_ssl_pipeline.data.reader.formats import load_file
from fair_ssl_pipeline.data.reader.inference import guess_kind
from fair_ssl_pipeline.data.reader.labels import read_labels
from fair_ssl_pipeline.data.reader.reading import read_features, read_frame, read_table
from fair_ssl_pipeline.data.reader.sentinels import far_values
from fair_ssl_pipeline.data.spellings import same_answers

TABLE = loans(120)[["loan_id", "income", "debt", "gender", "repaid"]]
ROWS = TABLE.index
NOISE = np.random.default_rng(1).permutation(120)


@pytest.fixture(scope="module")
def description(tmp_path_factory):
    return init(save(TABLE, tmp_path_factory.mktemp("clean"))).description


def with_lines(table, folder, lines):
    """Save the table with further lines, each before the row of its key."""
    text = table.to_csv(index=False).splitlines()
    for row, line in sorted(lines.items(), reverse=True):
        text.insert(row + 1, line)
    (folder / "loans.csv").write_text("\n".join(text), encoding="utf-8")
    return folder / "loans.csv"


@pytest.mark.parametrize("closer", [21, 90, None])
def test_a_stray_quote_is_named_by_its_line(closer, tmp_path):
    lines = TABLE.assign(note="none").to_csv(index=False).splitlines()
    lines[20] = lines[20].replace("none", '"rush')
    if closer is None:
        lines += lines[21:] * 50
    else:
        lines[closer] = lines[closer].replace("none", 'screen 15"')
    (tmp_path / "loans.csv").write_text("\n".join(lines))
    with refuses("stray_quote", line=21):
        init(tmp_path / "loans.csv")


def test_a_note_of_several_lines_is_one_value(tmp_path):
    notes = ["rang\nthen, later, again, twice, more, still", "1 Main St,\nBern", "none"] * 40
    assert init(save(TABLE.assign(note=notes), tmp_path)).table.note.nunique() == 3


HALF, WHOLE = TABLE[["income", "debt"]][:60].sum(), TABLE[["income", "debt"]].sum()


@pytest.mark.parametrize(
    "lines",
    [
        {30: "Subtotal,1,2,,", 60: "Subtotal,3,4,,", 120: "Grand total,4,6,,"},
        {60: f"North Total,{HALF.income},{HALF.debt},,"},
        {60: "North,Total,12,,"},
        {0: "North,,,,", 60: "South,,,,"},
        {0: ",-,-,,"},
        {0: ",EUR,-,,"},
        {0: "----,---,---,---,---", 60: "====,===,,,"},
        {120: f",{WHOLE.income},,,"},
    ],
)
def test_subtotals_and_headings_are_no_applicants(lines, tmp_path):
    ingested = init(with_lines(TABLE, tmp_path, lines))
    assert_frame_equal(ingested.table, TABLE)
    assert sum(int(warning.split()[1]) for warning in ingested.warnings) == len(lines)


def test_a_value_that_sounds_like_a_total_is_data(tmp_path):
    cover = pd.Series(["Average", "Total", "Partial"] * 40).mask(ROWS == 7, "Total Energies")
    table = TABLE.assign(loan_id=cover, gender=TABLE.gender.mask(ROWS < 9))
    table = table.assign(repaid=TABLE.repaid.mask(ROWS < 9)).rename(columns={"loan_id": "cover"})
    assert_frame_equal(init(save(table, tmp_path), id=None).table, table)


@pytest.mark.parametrize("last", ["Average,5,1", "Total,,", "see the note,,"])
def test_every_row_of_a_file_to_score_is_kept(last, description, tmp_path):
    rows = TABLE[["income", "debt"]].head(4).assign(rating="Good")[["rating", "income", "debt"]]
    scored = read_features(with_lines(rows, tmp_path, {4: last}), description)
    assert len(scored.table) == 5 and "Row 6 may hold" in scored.warnings[0]


def test_two_spellings_of_an_outcome_or_a_group_are_joined(tmp_path):
    short = TABLE.replace({"yes": "Y", "no": "N", "female": "F", "male": "M"})
    ingested = init(save(pd.concat([TABLE[:70], short[70:]]), tmp_path))
    assert_frame_equal(ingested.table, TABLE)
    assert "read 'N' as 'no'; 'Y' as 'yes'" in ingested.warnings[0]
    apart = changed(ingested.description, merge={}, spellings={}, negative=["no", "N", "Y"])
    said = " ".join(read_table(apart, ".").warnings)
    assert "'yes' is favourable and 'Y' is not" in said and "separate groups" in said


@pytest.mark.parametrize(
    ("values", "merge"),
    [
        ([">50K", ">50K.", "<=50K"], {">50K": [">50K."]}),
        (["yes", "no", "1", "0", "pending"], {"yes": ["1"], "no": ["0"]}),
        (["True", "False", "T", "F"], {"True": ["T"], "False": ["F"]}),
        (["approved", "denied", "A", "D"], {"approved": ["A"], "denied": ["D"]}),
        (["yes", "no", "1", "2"], {}),
        (["SI", "JA", "NO", "DE", "FR", "IT", "CH"], {}),
        (["paid", "unpaid", "P"], {}),
        (["A", "AA", "B", "B+"], {}),
    ],
)
def test_only_sure_spellings_are_joined(values, merge):
    assert same_answers(values) == merge


def test_curly_quotes_and_long_dashes_are_plain_ones_unless_a_model_knows_both():
    cells = pd.Series(["18-24", "18–24", "18-24", "18-24", "St John’s"])
    assert list(read_labels(cells)[0]) == ["18-24"] * 4 + ["St John’s"]
    assert read_labels(cells, ["St John's"])[0][4] == "St John's"
    assert read_labels(cells, ["18-24", "18–24"])[0].equals(cells)


def test_a_typo_costs_its_cell_and_not_its_column(tmp_path):
    table = TABLE.assign(children=NOISE % 4).astype("str")
    table.loc[7, "income"], table.loc[9, "children"] = "41O00", "2q"
    ingested = init(save(table, tmp_path))
    assert ingested.table.income.equals(TABLE.income.mask(ROWS == 7))
    assert ingested.table.children.count() == 119 and ingested.table.children.dtype == float
    assert "'41O00'" in str(ingested.problems[0]) and "row 9" in ingested.warnings[0]
    assert len(read_features(tmp_path / "loans.csv", ingested.description).table) == 120
    with refuses("unreadable_cells", cells="'41O00'"):
        read_features(table, ingested.description)
    with refuses("unreadable_cells", quantity="number"):
        read_frame(table.assign(income=table.income.mask(ROWS < 5, "?!")), ingested.description)


def test_a_typo_among_a_workbooks_numbers_is_one_too(description):
    table = TABLE.assign(income=TABLE.income.astype(object).mask(ROWS == 7, "41O00"))
    assert read_frame(table, changed(description, typos="income")).table.income.count() == 119


def test_amounts_with_a_unit_are_pointed_out(tmp_path):
    table = TABLE.assign(
        mass=[f"{50 + n % 30} kg" for n in NOISE], term=["3 years", "5 years"] * 60
    )
    [warning] = init(save(table, tmp_path)).warnings
    assert "'mass' is used as a category" in warning


def test_codes_are_kept_as_written(tmp_path):
    codes = np.array(["250.01", "250.1", "250.10", "428", "V45", "E888"])[NOISE % 6]
    ingested = init(save(TABLE.assign(finding=codes), tmp_path))
    assert list(ingested.table.finding) == list(codes)
    alone = TABLE.head(1).assign(finding="250.10")
    assert read_features(alone, ingested.description).table.finding[0] == "250.10"
    unsaid = changed(ingested.description, codes=[], spellings={})
    assert read_table(unsaid, ".").description == ingested.description


AMOUNTS = [str(10_000 + 371 * n) for n in range(60)]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", [*AMOUNTS, "V45", "E888"], "category"),
        ("x", [*AMOUNTS, "O100", "50k", "EUR5", "EUR6"], "number"),
        ("x", ["0", "1", "2", *["3+"] * 9] * 9, "category"),
        ("homeZip", AMOUNTS, "category"),
        ("diag_1", ["250.01", "428"], "category"),
        ("branch_id", [1, 2, 3], "category"),
        ("age_at_diagnosis", [40, 50], "number"),
        ("score_post", [40, 50], "number"),
        ("hire date", AMOUNTS, "date"),
        ("start_date", [20240131, 20231201], "date"),
        ("paid_to_date", AMOUNTS, "number"),
        ("logged_on", [0, 1], "number"),
    ],
)
def test_digits_are_told_apart_by_their_company_and_their_name(name, cells, kind):
    assert guess_kind(pd.Series(cells, name=name), []) == kind


@pytest.mark.parametrize(
    ("usual", "codes", "found"),
    [
        (range(30), [365243], "365243"),
        (range(20_000, 90_000, 500), [-999], "-999"),
        (range(18, 80), [997, 999, -9], "-9 or 997 or 999"),
        (range(10), [77, 99], "77 or 99"),
        (range(1990, 2020), [0], "0"),
        (range(300, 850), [0], None),
        (range(18, 99), [99], None),
        (range(-2, 9), [], None),
        ([1000, 2000, 3000, 5000, 8000, 10_000], [20_000], None),
    ],
)
def test_a_far_value_that_many_rows_share_is_pointed_out(usual, codes, found):
    warnings = far_values(pd.Series([*usual, *codes] * 6, name="x", dtype=float))
    assert [each.values["sentinels"] for each in warnings] == ([found] if found else [])


def test_a_far_value_is_mended_by_the_flag_that_its_warning_gives(tmp_path):
    path = save(TABLE.assign(years=np.where(NOISE < 20, 365243, NOISE % 30)), tmp_path)
    assert "--unknown years=365243" in init(path).warnings[0]
    assert init(path, unknown=["years=365243"]).table.years.count() == 100


def test_declining_to_answer_is_a_blank_unless_the_description_says_otherwise(description):
    answers = ["Prefer not to say", "I don’t wish to answer", "Declined", "Not Hispanic"]
    table = TABLE.assign(gender=np.array(["female", "male", *answers])[NOISE % 6])

    def groups(settings):
        return set(read_frame(table, settings).table.gender.dropna()) - {"female", "male"}

    assert groups(description) == {"Not Hispanic"}
    assert groups(changed(description, spellings={"gender": answers[0]})) == {*answers[::3]}
    release_1 = description.model_validate(description.model_dump(exclude={"declined"}))
    assert groups(release_1) == set(answers)


@pytest.mark.slow
def test_what_few_people_hold_is_in_nothing_that_is_stored(tmp_path):
    employer = pd.Series(["Mill", "Clinic"] * 60)
    employer[:10] = ["Quux Ltd"] * 7 + ["QUUX LTD", "NA", "NA"]
    table = TABLE.assign(
        person=ROWS // 4,
        employer=employer,
        debt=TABLE.debt.astype("str").mask(ROWS == 3, "ask Quux"),
        rent=(NOISE * 7.5).astype(str).astype(object),
        fee="1,234",
    )
    table.loc[:9, "rent"] = [f"Quux {'x' * n}" for n in range(10)]
    path = save(table, tmp_path)
    by_rows = init(path, drop=["person"]).description
    assert by_rows.spellings["employer"] == ["Clinic", "Mill", "Quux Ltd"]

    given = changed(by_rows, split_by="person", spellings={"employer": "NA"})
    ingested = read_table(given, ".")
    assert sum("quux" in str(each).lower() for each in ingested.problems) == 3
    assert "quux" not in f"{ingested.warnings}{ingested.description.model_dump()}".lower()
    assert {type(warning) for warning in ingested.warnings} == {str}
    for row in (0, 8, 10):
        alone = read_features(table.loc[[row]], ingested.description).table
        assert alone.employer[0] == ingested.table.employer[row]


def test_leaving_out_a_rare_spelling_keeps_release_1s_fingerprint(description):
    given = changed(description, features={"town": "category"}, declined="group")
    read = read_frame(TABLE.assign(town=["Bern"] * 119 + ["Quux"]), given)
    assert read.description.spellings["town"] == ["Bern"]
    then = changed(given, spellings=read.description.spellings | {"town": ["Bern", "Quux"]})
    assert table_fingerprint(read.table, read.description) == table_fingerprint(read.table, then)


def test_two_paragraphs_whose_commas_happen_to_fit_the_header_are_one_cell(tmp_path):
    story = (
        "She keeps a small shop by the road, and sells maize to all her neighbours\n"
        "Her husband drives a van on most days, which brings in a little more, she says"
    )
    table = pd.DataFrame({"status": "paid", "sector": "Retail", "story": [story], "sex": "F"})
    table.to_csv(tmp_path / "loans.csv", index=False)
    assert load_file(tmp_path / "loans.csv", ["story"], "utf-8", None).column("story")[2] == story
