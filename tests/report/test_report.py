import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fair_ssl_pipeline import audit
from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data import drift
from fair_ssl_pipeline.data.thresholded_score import ThresholdedScore
from fair_ssl_pipeline.report.of_file import file_sections
from fair_ssl_pipeline.report.sections.calibration import calibration_bins

MARKUP = [
    "<script>alert(1)</script>",
    "$x^2$",
    r"$\nonsense{$",
    '"><img src=x onerror=alert(1)>',
    "{{ 7 * 7 }}",
]
GROUPS = [*MARKUP, "a very long name " * 4 + "!", "W" * 70, *(f"group {n}" for n in range(13))]


@pytest.fixture(scope="module")
def full():
    """An audit of 20 groups with every section, and markup wherever a user's text can go."""
    rng = np.random.default_rng(0)
    s = pd.Series(rng.choice([*GROUPS, None], 3000), name=MARKUP[0])
    X = pd.DataFrame({MARKUP[3]: s.fillna("?"), "noise": rng.random(3000)})
    y = pd.Series(rng.random(3000) < X.noise)
    figures = {"mcc": 0.4, "accuracy": 0.8, "gap": 0.01}
    score, need = ThresholdedScore(MARKUP[3], X.noise, 0.5), Requirement("equalized_odds")
    outcome = dict.fromkeys(("column", "favourable", "unfavourable"), MARKUP[0])
    named = {"file": MARKUP[0], "score": score, "outcome": outcome, "ll144": True}
    return audit(score.selected, s, y_true=y, X=X, **need.keywords).with_sections(
        **file_sections(need, score.selected, s, y_true=y, **named),
        model={"name": MARKUP[0], "reason": MARKUP[3], "group_aware": False},
        table={"target": MARKUP[0], "rows": "test rows"},
        cost={
            "baseline": MARKUP[0],
            "labeled_rows": 3000,
            "model": figures,
            "unconstrained": {"mcc": 0.45, "accuracy": 0.8, "gap": 0.2},
        },
        tradeoff={"rows": "validation rows", "points": [figures, {"mcc": np.nan, "gap": 0.1}]},
        calibration=calibration_bins(X.noise, y),
        leaderboard=[
            *({"model": name, "eligible": True, "deo_max": 0.1, **figures} for name in MARKUP),
            {"model": "skipped", "eligible": False, "mcc": np.nan, "note": "too slow"},
        ],
        warnings=MARKUP,
        provenance={"Settings": {"table": {MARKUP[0]: MARKUP[3]}}, "MLflow run": None},
        gate={"promoted": False, "reason": MARKUP[0]},
        champion={"version": "2", "verdict": "inconclusive", "gap": 0.02, "interval": [0, 0.07]},
        drift=drift.compare(drift.profile(X, s.to_frame(), y), X.assign(noise=2), s.to_frame(), y),
    )


@pytest.fixture(scope="module")
def report(full, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    full.to_html(path)
    return path


def words(html):
    return " ".join(re.sub(r"(?s)<style.*?</style>|<[^>]+>", " ", html).split())


def test_sections_come_in_the_reviewers_order(report):
    assert re.findall(r'<section id="(\w+)"', report.read_text("utf-8")) == [
        *("verdict", "grounds", "gate", "warnings", "ll144", "cost", "groups", "cutoffs"),
        *("performance", "blanks", "tradeoff", "calibration"),
        *("leaderboard", "proxies", "drift", "limits", "provenance"),
    ]


def test_cost_and_an_inconclusive_champion_in_words(report):
    text = words(report.read_text("utf-8"))
    assert "the gap is 19.0 points lower, accuracy is the same and MCC is 0.050 lower" in text
    assert "It has not been shown to be within the limit" in text


def test_the_stored_audit_renders_the_same_page(full, report, tmp_path):
    full.to_json(tmp_path / "audit.json")
    assert AuditResult.from_json(tmp_path / "audit.json").to_html() == report.read_text("utf-8")


@pytest.mark.parametrize(
    ("decisions", "s", "phrase"),
    [
        ([1, 0] * 90, ["a", "b", None] * 60, "with X, it would allow for the features too"),
        ([1, 0], [None, None], "No gap in selection rates could be measured"),
        ([0] * 100, ["a", "b"] * 50, "tells nobody apart"),
        (["y", "n"] * 50, {"a": [0, 1] * 50, "b": [None] * 100}, "not held to the limit"),
    ],
)
def test_a_bare_audit_says_what_it_lacks(decisions, s, phrase):
    text = words(audit(decisions, s, max_gap=0).to_html())
    assert phrase in text
    assert not re.search(r"\b(nan|None)\b(?!\.)", text)


def test_the_first_screen_says_whom_a_pass_leaves_out_and_what_would_settle_a_doubt():
    def first_screen(*given, **more):
        return words(audit(*given, **more).to_html().partition("</section>")[0])

    decisions, s = np.arange(8000) % 2, np.repeat(["a", "b", "few"], [3990, 4000, 10])
    assert "Do not apply this pass to “few”" in first_screen(decisions, s)
    assert re.search(r"not report this as a pass\. About", first_screen(decisions[:800], s[::10]))
    assert "To check it, learn the true" in first_screen(
        decisions, group_proba=np.where(s == "a", 0.99, 0.01)
    )


def test_calibration_bins_hold_many_rows_and_keep_ties_together():
    probability = np.repeat([0.2, 0.9], [150, 50])
    bins = calibration_bins(probability, np.arange(200) >= 120)
    assert [(each["rows"], each["observed"]) for each in bins] == [(150, 0.2), (50, 1)]
    assert calibration_bins([0.5] * 10, [True] * 10) == []


@pytest.mark.skipif(shutil.which("chromium") is None, reason="Chromium is not installed")
def test_in_chromium_text_stays_text_nothing_loads_and_twenty_groups_fit(report):
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        problems, requests = [], []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())

        assert (problems, requests) == ([], [report.as_uri()])
        assert page.locator("script, img").count() == 0
        assert 200 < len(page.inner_text("main").split()) <= 1200
        page.emulate_media(media="print")
        assert page.locator("#provenance dl").evaluate("each => each.checkVisibility()")
        page.emulate_media(media="screen")
        assert not page.locator("#provenance dl").evaluate("each => each.checkVisibility()")
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert set(GROUPS) < set(page.locator(".groups th bdi").all_text_contents())
        assert set(MARKUP) < set(page.locator("#leaderboard svg text").all_text_contents())
        for media, width in (("screen", 1200), ("screen", 870), ("screen", 360), ("print", 670)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert page.locator(".groups tbody th").first.bounding_box()["width"] > 100

        # Control: the listeners do hear a page that misbehaves.
        page.set_content("<img src='missing.png'>")
        assert problems


def test_the_manuals_example_gives_what_it_says(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "audit.md").read_text("utf-8")
    example, names = re.search(r"(?s)```python\n(.*?)```", manual)[1], {}
    monkeypatch.chdir(tmp_path)
    exec(example, names)
    result = names["result"]
    assert f'# "{result.verdict}"' in example and f"reaches {result.interval[1]:.3f}" in example
    assert f"rows_needed  # {result.rows_needed}\n" in example
    assert result.verdict in (tmp_path / "report.html").read_text("utf-8")


def test_a_pair_shows_the_ratio_that_judged_it():
    groups = np.repeat(["a", "b", "c"], 1000)
    decisions = np.arange(3000) % 1000 < np.repeat([500, 450, 250], 1000)
    result = audit(decisions, groups, max_gap=None, min_ratio=0.8)
    pairs = result.to_dict()["columns"][0]["pairs"]
    assert [each["ratio"] for each in pairs] == pytest.approx([0.5, 250 / 450, 0.9])
    heading = '<th class="n">Ratio</th><th>Verdict'
    assert heading in result.to_html() and heading not in audit(decisions, groups).to_html()
