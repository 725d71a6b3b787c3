"""The hiring example: its commands run, and give what its page says."""

import json

import pandas as pd
import pytest
from worked import REPOSITORY, run_page


@pytest.mark.slow
def test_the_hiring_example(tmp_path):
    _, (_, at_cutoff), (_, at_median), _ = run_page("hiring", tmp_path)
    page = (REPOSITORY / "docs/hiring.md").read_text("utf-8")
    for line in page.split("```text\n")[1].split("```")[0].splitlines():
        assert line.removesuffix(" ...") in at_cutoff
    assert "judged at each decile" in " ".join(at_median.split())

    stages = json.loads((tmp_path / "by-stage/audit.json").read_bytes())["stages"]
    assert [each["verdict"] for each in stages[:2]] == ["fail", "conditional_pass"]

    record = json.loads((tmp_path / "audit/audit.json").read_text("utf-8"))
    assert [column["verdict"] for column in record["columns"][:2]] == ["fail", "inconclusive"]
    report = (tmp_path / "audit/report.html").read_text("utf-8")
    assert "Months out of work" in report.split("Goes with")[1].split("</table>")[0]

    sheet = pd.read_excel(tmp_path / "applicants.xlsx", header=2).dropna(subset="Fit score")
    sex = sheet["Sex"].str.capitalize().where(lambda answers: answers.isin(["Female", "Male"]))
    expected = (sheet["Fit score"] >= 70).groupby(sex.fillna("(unknown)")).agg(["size", "sum"])
    tables = pd.read_csv(tmp_path / "audit/ll144.csv", index_col=["section", "category"])
    assert tables.loc["Sex", "applicants"].to_dict() == expected["size"].to_dict()
    assert tables.loc[("Sex", "Female"), "selected"] == expected.loc["Female", "sum"]
    assert tables.loc[("Race", "Two or more races"), "note"] == "under 2%"
