"""A new section takes one module, such as the top of this file, and a line in `SECTIONS`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from fair_ssl_pipeline import FairClassifier, audit
from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.lifecycle.evaluation import Evaluation
from fair_ssl_pipeline.lifecycle.model_sections import model_sections
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.report import contents
from fair_ssl_pipeline.report.cohort import for_each_group
from fair_ssl_pipeline.report.of_file import file_sections
from fair_ssl_pipeline.report.section import NextStep, Section

TEMPLATE = """
{% from "macros.html" import cell, group_row %}
<section id="coverage">
<h2>Whose outcome is known</h2>
{% for column in sections.coverage.columns %}
<table class="narrow">
{% for group in column.groups %}{{ group_row(group) }}{{ cell(group.known) }}</tr>{% endfor %}
</table>
{% endfor %}
</section>
"""


def figures(inputs):
    if not inputs.has_outcomes:
        return {}
    is_known = inputs.everyone.decisions.y >= 0
    columns = for_each_group(
        inputs.everyone, inputs.groupings, lambda group: {"known": group.share(is_known)}
    )
    return {"coverage": {"columns": columns}}


SECTION = Section(
    "coverage",
    {"coverage": {"columns"}},
    figures,
    next_steps=lambda audit: [NextStep("See whose outcome is known.", "coverage")],
    template=TEMPLATE,
)

NEED = Requirement(pos_label="yes", blanks="group")
ROW = np.arange(400)
TABLE = pd.DataFrame(
    {
        "income": ROW % 7 * 1.0,
        "sex": np.where(ROW < 200, "<f>", "m"),
        "repaid": np.where(ROW < 50, None, np.where(ROW % 7 > 2, "yes", "no")),
    }
)
DECISIONS = np.where(ROW % 7 > 3, "yes", "no")


def of_a_file():
    return file_sections(NEED, DECISIONS, TABLE.sex, file="t.csv", y_true=TABLE.repaid)


def of_a_model():
    roles = {"target": "repaid", "positive": "yes", "negative": "no", "sensitive": "sex"}
    rows = Dataset(TABLE, TableDescription.parse(roles | {"features": {"income": "number"}}))
    fit = FairClassifier(estimator=LogisticRegression(), pos_label="yes", random_state=0)
    model = Trained("ours", "", fit.fit(rows.X, rows.y, rows.s))
    return model_sections(model, Evaluation(rows, DECISIONS, NEED, Goal()), None)


@pytest.mark.parametrize("entries", [of_a_file, of_a_model])
def test_a_listed_section_reaches_the_json_the_page_and_its_contents(entries, monkeypatch):
    plain = audit(DECISIONS, TABLE.sex, y_true=TABLE.repaid, **NEED.keywords)
    assert "coverage" not in entries()

    monkeypatch.setattr(contents, "SECTIONS", [*contents.SECTIONS, SECTION])
    stored = plain.with_sections(**entries()).to_dict()
    groups = stored["sections"]["coverage"]["columns"][0]["groups"]
    assert {each["group"]: each["known"]["value"] for each in groups} == {"<f>": 0.75, "m": 1}
    assert stored | {"sections": {}} == plain.to_dict()

    first_screen, _, rest = AuditResult.from_dict(stored).to_html().partition("</section>")
    assert "See whose outcome is known." in first_screen
    assert "<summary>Whose outcome is known</summary>" in rest
    shown = rest.partition('<section id="coverage">')[2]
    assert "75.0%" in shown and "&lt;f&gt;" in shown
    assert "coverage" not in plain.to_html()


def test_every_template_is_in_the_list():
    files = (Path(contents.__file__).parent / "sections").glob("*.html")
    listed = {each.name for each in contents.SECTIONS if not each.template}
    assert {each.stem for each in files} == listed
