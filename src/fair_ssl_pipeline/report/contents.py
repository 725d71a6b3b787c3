"""The report's sections, in the page's order. A new one takes its module and a line here."""

from typing import Any

from fair_ssl_pipeline.report.section import Section, SectionInputs
from fair_ssl_pipeline.report.sections import (
    approved_only,
    calibration,
    cost,
    cutoffs,
    embeddings,
    goal,
    grounds,
    groups,
    incumbent,
    leaderboard,
    like_for_like,
    ll144,
    performance,
    scorecard,
    shifts,
    tradeoff,
    verdict,
    warnings,
)

SECTIONS = [
    verdict.SECTION,
    like_for_like.STAGES,
    like_for_like.SECTION,
    grounds.SECTION,
    Section("gate", {"gate": {"promoted", "reason"}}, is_folded=False),
    goal.SECTION,
    warnings.SECTION,
    cost.SECTION,
    ll144.SECTION,
    groups.SECTION,
    like_for_like.AMOUNTS,
    cutoffs.SECTION,
    performance.SECTION,
    approved_only.SECTION,
    incumbent.SECTION,
    scorecard.SECTION,
    shifts.SECTION,
    Section("blanks", applies=lambda audit: "like_for_like" not in audit),
    tradeoff.SECTION,
    calibration.SECTION,
    leaderboard.SECTION,
    Section(
        "labeling", {"labeling": {"labels", "more", "objective", "gain", "interval", "worth_it"}}
    ),
    embeddings.SECTION,
    Section("proxies"),
    Section(
        "drift",
        {
            "drift": {"rows", "columns", "added", "removed"},
            "champion": {"version", "verdict", "gap", "interval"},  # on today's test rows
        },
    ),
    Section("limits"),
    Section("provenance"),
]

# Entries that say what was audited. Any section may read them.
BACKGROUND: dict[str, set[str]] = {
    "source": {"file", "favourable"},  # an audited file, and its favourable side in words
    "table": {"target", "rows"},
    "outcome": {"column", "favourable", "unfavourable"},
    "dates": {"column", "train", "validation", "test"},  # each side's first and last
    "procedure": {"folds"},  # each row was decided by the model of one of so many
    # True if the rule was trained on the probabilities that stand in place of a group.
    "fitted_to_probabilities": set(),
    "age": set(),  # the model's features that give a person's age
    # These two add to the audit's own.
    "warnings": set(),
    "provenance": set(),  # heading -> text, or a nested mapping
}


def section_figures(inputs: SectionInputs) -> dict[str, Any]:
    """The entries of every section that applies to these rows, for `AuditResult.with_sections`."""
    entries = (each for section in SECTIONS for each in section.figures(inputs).items())
    return {name: entry for name, entry in entries if entry is not None}


def check_entry(name: str, entry: Any) -> None:
    """Refuse an entry that the report could not show, before it is stored."""
    required = BACKGROUND | {key: keys for each in SECTIONS for key, keys in each.entries.items()}
    if name not in required:
        raise TypeError(f"A report has no section {name!r}; see report/contents.py.")
    if missing := sorted(key for key in required[name] if key not in entry):
        raise TypeError(f"The section {name!r} lacks {missing}.")
