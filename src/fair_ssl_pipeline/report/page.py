"""Render a stored audit as one HTML page that loads nothing."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from fair_ssl_pipeline.core.intervals import MIN_SHOWN
from fair_ssl_pipeline.judging.records import current
from fair_ssl_pipeline.report import contents, like_for_like, settling, summary, terms, vetoes
from fair_ssl_pipeline.report.section import Section

# A user's text is escaped, so it cannot match.
HEADING = re.compile(r'<section id="\w+">\s*<h2>(.*?)</h2>')
MAX_OPEN_WORDS = 1_100  # With the folded sections' headings, the page shows at most 1,200.


def render(audit: Mapping[str, Any]) -> str:
    """The page for `AuditResult.to_dict()`."""
    record, templates = current(audit), environment()
    entries = record["sections"]
    shown = [
        each
        for each in contents.SECTIONS
        if (not each.entries or each.entries.keys() & entries.keys()) and each.applies(record)
    ]
    good, bad = terms.outcome_phrases(record)
    shared = {
        "audit": record,
        "settings": record["settings"],
        "sections": entries,
        "rows_name": entries.get("table", {}).get("rows", "rows"),
        "good": good,
        "bad": bad,
        "next_steps": [step for section in shown for step in section.next_steps(record)],
    }

    def html(section: Section) -> Markup:
        if section.template:
            template = templates.from_string(section.template)
        else:
            template = templates.get_template(f"{section.name}.html")
        return Markup(template.render(shared | section.view(record)))

    first_screen, *others = map(html, shown)
    opened, folded, words = [], [], count_words(first_screen)
    for section, text in zip(shown[1:], others, strict=True):
        if not (heading := HEADING.search(text)):  # It found nothing to say.
            continue
        if section.is_folded or words + count_words(text) > MAX_OPEN_WORDS:
            folded.append((Markup(heading[1]), text))
        else:
            opened.append(text)
            words += count_words(text)
    return templates.get_template("report.html").render(
        verdict=summary.verdict_name(record["verdict"], record["assumption"]),
        first_screen=first_screen,
        opened=opened,
        folded=folded,
    )


def count_words(html: str) -> int:
    """What a reader sees of it, figures included."""
    return len(re.sub("<[^>]*>", " ", html).split())


@cache
def environment() -> jinja2.Environment:
    """The templates with their filters. A page extends base.html."""
    folders = [jinja2.PackageLoader(__package__, each) for each in ("templates", "sections")]
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(folders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "thousands": _filter("{:,}"),
        "share": _filter("{:z.1%}"),
        "points": _filter("{:z.1f}", 100),
        "ratio": _filter("{:z.2f}"),
        "score": _filter("{:z.3f}"),
        "written": terms.written,
        "between": _between,
        "percent": terms.percent,
        "plural": terms.plural,
        "flatten": _flatten,
    }
    templates.globals |= {
        "summary": summary,
        "settling": settling,
        "vetoes": vetoes,
        "like_for_like": like_for_like,
        "terms": terms,
        "MIN_SHOWN": MIN_SHOWN,
    }
    return templates


def _filter(pattern: str, scale: float = 1) -> Callable[[Any], str]:
    return lambda value: terms.written(value, pattern, scale)


def _between(interval: list[float], pattern: str, scale: float) -> str:
    """Two limits, rounded outward to the pattern's last digit."""
    digits = int(pattern.partition(".")[2][0]) + (2 if "%" in pattern else 0)
    lower, upper = map(_filter(pattern, scale), terms.rounded_outward(interval, scale * 10**digits))
    return f"{lower}\u00a0to {upper}"


def _flatten(mapping: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in mapping.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
