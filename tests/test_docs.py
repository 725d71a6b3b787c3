"""The manual's Python blocks run, and its links lead somewhere."""

import re
import runpy
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from fair_ssl_pipeline.commands import main as console

REPOSITORY = Path(__file__).parents[1]
PAGES = [
    REPOSITORY / "README.md",
    REPOSITORY / "CONTRIBUTING.md",
    *sorted((REPOSITORY / "docs").glob("*.md")),
]


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Why not?\n[a](#why-not) [b](#why) [c](gone.md) [d](page.md)")
    assert broken_links(page) == ["#why", "gone.md"]


def test_the_reference_is_what_the_docstrings_give():
    written = runpy.run_path(str(REPOSITORY / "docs/api.py"))["page"]()
    assert written == (REPOSITORY / "docs/api.md").read_text("utf-8"), "Run `make docs`."
    assert "- `max_gap`: " in written and "| `predict(X, sensitive_features=None)` |" in written


def run_blocks(page):
    names = {}
    for block in python_blocks(page):
        exec(block, names)
    return names


def test_the_readme_example_passes_its_audit():
    assert run_blocks(PAGES[0])["result"].verdict == "pass"


def test_the_readme_init_command_reads_the_example_table(tmp_path, monkeypatch):
    (line,) = re.findall(r"^fair-ssl (init .*)", PAGES[0].read_text("utf-8"), re.M)
    shutil.copytree(REPOSITORY / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(console.main, line)
    assert done.exit_code == 0 and "12,000" in done.output and "Warning" not in done.output


def test_the_readme_audit_command_finds_that_a_cutoff_on_income_is_unfair(tmp_path, monkeypatch):
    (line,) = re.findall(r"^fair-ssl (audit .*)", PAGES[0].read_text("utf-8"), re.M)
    shutil.copytree(REPOSITORY / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(console.main, line)
    assert done.exit_code == 3 and "Conditional fail: by gender" in done.output
    assert (tmp_path / "audit/report.html").exists()


def test_the_audit_example_gives_the_figures_in_its_comments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run_blocks(REPOSITORY / "docs/audit.md")["result"]
    assert (result.verdict, result.rows_needed) == ("inconclusive", 2300)


def test_the_methods_example_keeps_its_budget():
    names = run_blocks(REPOSITORY / "docs/methods.md")
    assert names["model"].predict(names["X"][4000:]).mean() == pytest.approx(0.3, abs=0.03)


def test_the_new_method_of_the_architecture_page_fits():
    model = run_blocks(REPOSITORY / "docs/architecture.md")["model"]
    assert model.predict([[0], [9]]).tolist() == ["no", "yes"]
