"""The verdict in plain sentences, for the terminal, audit.json and the page.

The headline and the figures speak of one column, so that no two columns' are spliced.
"""

from collections.abc import Mapping
from typing import Any

from fair_ssl_pipeline.core.intervals import FOUR_FIFTHS, Gap
from fair_ssl_pipeline.core.metrics import MAX_GINI_LOSS, gini_loss
from fair_ssl_pipeline.core.requirement import AmountRequirement, is_pass, verdict_name
from fair_ssl_pipeline.errors import listing
from fair_ssl_pipeline.judging.records import (
    AuditRecord,
    ColumnRecord,
    FindingRecord,
    PairRecord,
    Randomness,
    VetoRecord,
    current,
)
from fair_ssl_pipeline.report import like_for_like, settling, terms, vetoes
from fair_ssl_pipeline.report.terms import (
    GAP_NAMES,
    limits,
    percent,
    plural,
    points,
    rate_name,
    ratio_limits,
    setting,
)

# The report's entries that change a summary's words.
SECTIONS_READ = ("source", "table", "procedure", "fitted_to_probabilities", "gini")
_KINDS_OF_RATE = {
    "demographic_parity": "rate",
    "equal_opportunity": "true-positive rate",
    "equalized_odds": "rate within each outcome",
}
_FIRST_ESTIMATE = {
    "observed": "The",
    "both": "On the known rows, the",
    "adjusted": "Corrected for blanks, the",
    "proxy": "By the linear estimate, the",
}


def summary(audit: Mapping[str, Any]) -> str:
    """The verdict in one paragraph."""
    return " ".join([first_sentence(current(audit)), *paragraphs(audit)])


def first_sentence(audit: AuditRecord) -> str:
    """The verdict's name, and the headline."""
    name, said = verdict_name(audit["verdict"], audit["assumption"]), headline(audit)
    return f"{name.capitalize()}: {said[0].lower()}{said[1:]}"


def headline(audit: AuditRecord) -> str:
    """One sentence: the column, what is shown of it, and what that rests on."""
    end = f"{_assumed_label(audit)}{_at_deciles(audit)}{_at_stage(audit)}."
    if veto := vetoes.deciding_veto(audit):
        return vetoes.claim(veto, audit) + end
    column, among = deciding_column(audit), ""
    if "like_for_like" in audit:
        if alike := like_for_like.deciding_veto(audit):
            return like_for_like.veto_claim(alike, audit) + end
        among = like_for_like.among(audit)
    said = _obstacle(column, audit) if column["rows_needed"] else None
    if _is_circular(audit) and not _is_pass_withheld(audit):
        said = "the limit is met, but only on the probabilities that the rule was fitted to"
    if said is None:
        said = _claim(column, audit)
        if audit["verdict"] == "inconclusive" and not _is_pass_withheld(audit):
            said = f"it cannot be shown whether {said}"
        if column["evidence_rows"] and column["pairs"]:
            said += f", judged on {_grounds(column, audit)}"
    return ", ".join(filter(None, [f"By {column['name']}", among, said])) + end


def _at_stage(audit: AuditRecord) -> str:
    """The end of the first sentence, for a process with several stages."""
    stages = audit.get("stages", [])
    if not stages:
        return ""
    if is_pass(audit["verdict"]):
        return "; that holds at every stage, and over the whole process"
    name = next(each["name"] for each in stages if each["decides"])
    return "; that is over the whole process" if stages[-1]["decides"] else f"; that is at {name}"


def paragraphs(audit: Mapping[str, Any]) -> list[str]:
    """What follows the headline: the finding, what would settle it, and what it leaves out."""
    record = current(audit)
    column = deciding_column(record)
    if veto := vetoes.deciding_veto(record):
        return _after_veto(veto, record)
    omissions = [text for each in judged_columns(record) for text in _omissions(each, record)]
    if "like_for_like" in record:
        return _like_for_like(column, record, omissions)
    parts = (
        _gap_and_ratio(record) + _of_lost_gini(record),
        [record["assumption"] or "", settling.next_step(column, record)],
        _of_procedure(record),
        settling.by_stated_cause(column, record) + _of_blanks(column, record),
        _of_probabilities(record),
        _other_columns(record) + omissions + _of_labels(record) + _of_the_sample(record),
    )
    return [" ".join(filter(None, part)) for part in parts if any(part)]


def _like_for_like(column: ColumnRecord, audit: AuditRecord, omissions: list[str]) -> list[str]:
    figures, deciding = like_for_like.figures(column, audit), like_for_like.deciding_veto(audit)
    if audit["settings"]["min_ratio"]:
        figures.insert(1, ratio_sentence(column, audit))
    others = [each for each in audit["like_for_like"]["vetoes"] if each is not deciding]
    others = [each for each in others if each["kind"] != "stratum"]  # The strata have a table.
    parts = (
        figures,
        [audit["assumption"] or "", settling.next_step(column, audit)],
        [f"{like_for_like.veto_claim(each, audit)}." for each in others],
        like_for_like.unmatched(column, audit) + settling.by_stated_cause(column, audit),
        _other_columns(audit) + omissions + _of_the_sample(audit),
    )
    return [" ".join(filter(None, part)) for part in parts if any(part)]


def _after_veto(veto: VetoRecord, audit: AuditRecord) -> list[str]:
    """Why the veto counts and what it assumes, any further ones, and the judged groups' gap."""
    column = deciding_column(audit)
    others = [f"{vetoes.claim(each, audit)}." for each in audit["vetoes"] if each is not veto]
    # The gap is told in rates of the counted label, which would read as the reverse of this veto.
    beside = "" if veto["counts_other_label"] else " ".join(_gap(column, audit))
    if veto["kind"] != "ratio":
        beside = f"In the judged groups of {column['name']}, {beside[0].lower()}{beside[1:]}"
    parts = (
        [vetoes.explanation(veto, audit), *others, *_of_lost_gini(audit)],
        [audit["assumption"] or "", settling.next_step(column, audit)],
        settling.by_stated_cause(column, audit),
        [beside, *_of_procedure(audit), *_of_the_sample(audit)],
    )
    return [" ".join(filter(None, part)) for part in parts if any(part)]


def judged_columns(audit: AuditRecord) -> list[ColumnRecord]:
    """The columns that count toward the verdict."""
    return [column for column in audit["columns"] if column["verdict"] is not None]


def shown_finding(column: ColumnRecord) -> FindingRecord:
    """The figures to lead with. Without overlap, the adjusted ones are mostly a worst case."""
    return column["estimates"]["observed"] if settling.lacks_overlap(column) else column


def _is_pass_withheld(audit: AuditRecord) -> bool:
    return bool(audit["sections"].get("procedure", {}).get("pass_withheld"))


def _is_circular(audit: AuditRecord) -> bool:
    """Whether a rule met its limit only on the probabilities that it was fitted to."""
    is_fitted = audit["sections"].get("fitted_to_probabilities") and audit["basis"] == "proxy"
    return bool(is_fitted) and audit["verdict"] == "inconclusive" and not audit["rows_needed"]


def _assumed_label(audit: AuditRecord) -> str:
    """The end of the first sentence, when nobody said which decision is the favourable one."""
    source = audit["sections"].get("source")
    if source and source.get("is_assumed"):
        taken = f"{source['favourable']} is taken to be favourable"
    elif audit["settings"].get("counted_label_is_assumed"):
        taken = f"{listing([audit['settings']['counted_label']])} is taken to be favourable"
    else:
        return ""
    return f"; {taken} ({setting(audit, 'pos_label')} turns that round)"


def _at_deciles(audit: AuditRecord) -> str:
    """The end of the first sentence, for a score with no cutoff."""
    source = audit["sections"].get("source", {})
    if not source.get("is_decile"):
        return ""
    return (
        f"; with no --cutoff, the score is judged at each decile, and the worst is where "
        f"{source['favourable']}"
    )


def _obstacle(column: ColumnRecord, audit: AuditRecord) -> str | None:
    """What stands in the way of a verdict on this column, as the rest of the headline."""
    needed, obstacle = column["rows_needed"], settling.obstacle_of(column)
    if needed is None or _is_pass_withheld(audit):
        return None
    rates = _rates(column, audit)
    named, has = settling.named_groups(needed), "have" if needed.get("groups", [])[1:] else "has"
    if obstacle == "constant":
        return "nothing can be shown, because every row received the same decision"
    if obstacle == "undecided":
        return f"{named} {has} too few rows with a decision to be judged"
    if obstacle == "unmeasured":
        outcome = settling.needed_outcome(audit)
        return f"{rates} cannot be compared, because {named} {has} too few rows with {outcome}"
    if settling.lacks_overlap(column):
        gap = shown_finding(column)["gap"]
        shown = "no gap" if gap is None else f"a gap in {rates} of {points(gap)} points"
        return f"the known rows show {shown}, but {settling.no_overlap(column, audit)}"
    claim = _claim(column, audit)
    if obstacle == "scarce":
        return f"{named} {has} too few rows to show whether {claim}"
    if obstacle == "disagree":
        return f"the two estimates that allow for the blanks disagree on whether {claim}"
    if needed["rows"] and column["evidence_rows"] and column["pairs"]:
        return f"more rows are needed to show whether {claim}, judged on {_grounds(column, audit)}"
    return None


def _has_low_ratio(column: ColumnRecord, audit: AuditRecord) -> bool:
    """Whether a pass hides a ratio that is shown to be under four fifths, and has no limit."""
    is_unlimited_pass = is_pass(audit["verdict"]) and audit["settings"]["min_ratio"] is None
    return is_unlimited_pass and column["ratio_interval"][1] < FOUR_FIFTHS


def deciding_column(audit: AuditRecord) -> ColumnRecord:
    """The column that decides the verdict, or that weakens a pass most."""

    def priority(column: ColumnRecord) -> tuple[bool | float, ...]:
        end = 0 if audit["verdict"] == "fail" else 1
        by_ratio = audit["settings"]["max_gap"] is None
        return (
            column["rows_needed"] == audit["rows_needed"],
            bool(column["assumption"]) == bool(audit["assumption"]),
            _has_low_ratio(column, audit),
            column["basis"] == "proxy" and is_pass(audit["verdict"]),
            -column["ratio_interval"][1 - end] if by_ratio else column["interval"][end],
        )

    deciding = [each for each in audit["columns"] if each["verdict"] == audit["verdict"]]
    veto: Mapping[str, Any] | None = vetoes.deciding_veto(audit)
    if veto := veto or (like_for_like.deciding_veto(audit) if "like_for_like" in audit else None):
        judged = judged_columns(audit)
        deciding = [each for each in judged if each["name"] == veto["column"]] or judged
    return max(deciding, key=priority)


def _rates(column: ColumnRecord, audit: AuditRecord) -> str:
    """The limited rates. Of several labels' rates, a fail names one that is over the limit."""
    settings = audit["settings"]
    if "amounts" in audit:
        return f"mean {audit['amounts']['name'] or 'amounts'}"
    if not settings["labels"]:
        return GAP_NAMES[settings["constraint"]]
    if column["verdict"] == "fail" and column["pairs"]:
        return f"the {rate_name(_decisive_pair(column, audit), settings)}"
    every = "every grade's" if settings["ordered"] else "every label's"
    if settings.get("cutoffs"):
        every += " and every cutoff's"
    return f"{every} {_KINDS_OF_RATE[settings['constraint']]}"


def _decisive_pair(column: ColumnRecord, audit: AuditRecord) -> PairRecord:
    """The widest pair. A rare outcome's can be mere noise, so a fail names one that fails."""
    pairs, limit = column["pairs"], audit["settings"]["max_gap"]
    if not audit["settings"]["labels"] or limit is None:
        return pairs[0]
    return next((pair for pair in pairs if pair["interval"][0] > limit), pairs[0])


def _claim(column: ColumnRecord, audit: AuditRecord) -> str:
    """What is shown of the limits that gave the verdict."""
    settings, verdict = audit["settings"], "pass" if is_pass(audit["verdict"]) else audit["verdict"]
    if _is_pass_withheld(audit):
        return "the folds' models differ too much for their pooled gap to speak for the final model"
    limits = {key: settings[key] for key in ("max_gap", "min_ratio")}
    requirement = AmountRequirement(**limits, absolute=True)  # type: ignore[arg-type]
    gap, ratio = (
        Gap(float("nan") if value is None else value, *interval)
        for value, interval in (
            (column["gap"], column["interval"]),
            (column["ratio"], column["ratio_interval"]),
        )
    )
    claims = []
    if requirement.max_gap is not None and requirement.gap_verdict(gap) == verdict:
        side, limit = (
            "over" if verdict == "fail" else "within",
            terms.limit(audit, requirement.max_gap),
        )
        claims.append(f"the gap in {_rates(column, audit)} is {side} the limit of {limit}")
    if requirement.ratio_verdict(ratio) == verdict:
        side = "under the limit of" if verdict == "fail" else "at least"
        claims.append(f"the impact ratio is {side} {requirement.min_ratio:g}")
    claim = " and ".join(claims) or "the limit is met"
    if _has_low_ratio(column, audit):
        return f"{claim}, but the impact ratio is only {column['ratio']:.2f}, under four fifths"
    return claim


def _grounds(column: ColumnRecord, audit: AuditRecord) -> str:
    """What the verdict on this column rests on."""
    name, used, rows = column["name"], column["evidence_rows"], audit["rows"]
    if column["basis"] == "proxy":
        return "probabilities in place of known groups"
    constraint = None if audit["settings"]["max_gap"] is None else audit["settings"]["constraint"]
    where = [f"{name} is known"] if settling.has_blank_groups(column) else []
    labels, is_ordered = audit["settings"]["labels"], audit["settings"]["ordered"]
    if constraint == "equal_opportunity" and (not labels or is_ordered):
        better = f"better than {listing(labels[:1])}" if labels else "favourable"
        where.append(f"the outcome is known to be {better}")
    elif constraint not in (None, "demographic_parity") and audit["labeled_rows"] < rows:
        where.append("the outcome is known")
    if audit["undecided_rows"]:
        where.append("there is an amount" if "amounts" in audit else "there is a decision")
        rows += audit["undecided_rows"]
    said = f"all {rows:,} rows" if used == rows else f"{used:,} of {rows:,} rows"
    if where and used < rows:
        said = f"the {used:,} of {rows:,} rows where {' and '.join(where)}"
    if done := audit.get("follow_up"):
        said = f"{done['known']:,} known rows and a random follow-up of {done['drawn']:,}"
    elif column["basis"] == "adjusted":
        said += ", corrected for blanks"
    others = [each["name"] for each in judged_columns(audit) if each["basis"] == "proxy"]
    if others and is_pass(audit["verdict"]):
        said += f"; the pass by {others[0]} rests on probabilities"
    return said


def _gap(column: ColumnRecord, audit: AuditRecord) -> list[str]:
    settings, basis = audit["settings"], column["basis"]
    rates = "rates" if settings["labels"] else GAP_NAMES[settings["constraint"]]
    if column["gap"] is None:
        return [f"No gap in {rates} could be measured."]
    if any(pair["gap"] is None for pair in column["pairs"]) and column["verdict"] != "fail":
        # The interval would only say that an unmeasured rate can be anything.
        return [f"Among the rates that can be measured, the gap is {points(column['gap'])} points."]
    if settling.lacks_overlap(column):
        return _gap_on_known_rows(column, audit)
    pair, (lower, upper) = column["pairs"][0], limits(column["interval"])
    at_worst = basis in ("adjusted", "proxy") and column["unasked_rows"]
    how = _FIRST_ESTIMATE[basis]
    if (weighted := column["estimates"].get("weighted")) and weighted["verdict"]:
        how = "Weighted by probability, the"  # An audit of release 2 leads with that estimate.
    said = [
        f"{how} {rate_name(pair, settings)} {'could be' if at_worst else 'is'} "
        f"{points(pair['gap'])} percentage points higher for {listing([pair['higher']])} than for "
        f"{listing([pair['lower']])}{', the widest gap' if len(column['pairs']) > 1 else ''}."
        if pair["gap"]
        else f"{how} groups' {rates} do not differ."
    ]
    if (decisive := _decisive_pair(column, audit)) is not pair and decisive["gap"]:
        said.append(
            f"The {rate_name(decisive, settings)} is {points(decisive['gap'])} points higher for "
            f"{listing([decisive['higher']])} than for {listing([decisive['lower']])}, which is "
            "shown to be over the limit."
        )
    return [*said, f"{_interval_lead(column, audit)} gap is between {lower} and {upper} points."]


def _gap_on_known_rows(column: ColumnRecord, audit: AuditRecord) -> list[str]:
    known = shown_finding(column)
    if known["gap"] is None:
        return ["No gap could be measured on the known rows."]
    lower, upper = limits(known["interval"])
    confidence = percent(audit["settings"]["confidence"])
    said = [
        f"With {confidence}% confidence, the known rows' gap is between {lower} and {upper} points."
    ]
    if column["verdict"] == "fail":
        pair, why = column["pairs"][0], settling.no_overlap(column, audit)
        return [
            f"On the known rows, the {rate_name(pair, audit['settings'])} is {points(pair['gap'])} "
            f"percentage points higher for {listing([pair['higher']])} than for "
            f"{listing([pair['lower']])}.",
            *said,
            f"It cannot be corrected for blanks, because {why}.",
        ]
    if column["unasked_selected"] in (0, column["unasked_rows"]) and not known["gap"]:
        return [*said, "That says little, since they all received the same decision."]
    return [*said, "They cannot speak for rows so unlike them."]


def _interval_lead(column: ColumnRecord, audit: AuditRecord) -> str:
    # Under unstated causes, only the bounds are sure to hold the true gap.
    has_blanks = column["assumption"] or column.get("bounds")
    is_assumed = has_blanks and audit["settings"]["blanks"] == "unknown"
    is_assumed = is_assumed or column["basis"] == "proxy"
    confidence = f"With {percent(audit['settings']['confidence'])}% confidence, the"
    return confidence if is_assumed else f"{confidence} true"


def ratio_sentence(column: ColumnRecord, audit: AuditRecord) -> str:
    """The impact ratio, with its interval."""
    shown = shown_finding(column)
    if shown["ratio"] is None:
        return "No impact ratio could be measured."
    lower, upper = ratio_limits(shown["ratio_interval"])
    where = "" if shown is column else " on the known rows"
    rate = rate_name(
        {"rate": "selection_rate", "label": column.get("ratio_label")}, audit["settings"]
    )
    return (
        f"The impact ratio, which is the lowest {rate} over the highest, is "
        f"{shown['ratio']:.2f} ({lower} to {upper}){where}."
    )


def _gap_and_ratio(audit: AuditRecord) -> list[str]:
    """The deciding column's gap, and its ratio where that matters."""
    column, settings = deciding_column(audit), audit["settings"]
    gap = _gap(column, audit)
    if settings["max_gap"] is None:
        return [ratio_sentence(column, audit), *gap[:1]]
    shows_ratio = settings["min_ratio"] or _has_low_ratio(column, audit)
    return [*gap, ratio_sentence(column, audit)] if shows_ratio else gap


def _of_lost_gini(audit: AuditRecord) -> list[str]:
    """A rule can meet any limit by hardly telling people apart, and the reader must know."""
    gini = audit["sections"].get("gini")
    if not gini or (loss := gini_loss(gini["model"], gini["unconstrained"])) <= MAX_GINI_LOSS:
        return []
    return [
        f"The rule gives up {min(loss, 1):.0%} of its power to rank people: its Gini is "
        f"{gini['model']:.2f}, against {gini['unconstrained']:.2f} with no limit on the gap."
    ]


def _other_columns(audit: AuditRecord) -> list[str]:
    """The verdict on each other judged column."""
    column = deciding_column(audit)
    return [
        f"By {each['name']}, the verdict is {'' if each['verdict'] == 'inconclusive' else 'a '}"
        + verdict_name(each["verdict"], each["assumption"])
        + (", on probabilities alone." if each["basis"] == "proxy" else ".")
        for each in judged_columns(audit)
        if each is not column
    ]


def _of_blanks(column: ColumnRecord, audit: AuditRecord) -> list[str]:
    """What the blanks do to the figures, and what a plain verdict takes for granted of them."""
    said = []
    is_adjusted = column["basis"] != "observed" and not settling.lacks_overlap(column)
    second = column["estimates"].get("adjusted") if column["basis"] == "both" else None
    if is_adjusted and second and second["gap"] is not None:
        verb = "could be" if column["unasked_rows"] else "is"
        said.append(f"Corrected for blanks, the gap {verb} {points(second['gap'])} points.")
    if column["unasked_rows"] and is_adjusted:
        said.append(f"The worst case is taken where {settling.no_overlap(column, audit)}.")
    if column["verdict"] == "inconclusive" or audit["assumption"]:
        return said
    if (bounds := column.get("bounds")) and bounds["verdict"] == column["verdict"]:
        return [*said, "The verdict needs no assumption: it holds however the blanks are filled."]
    return said + _stated_cause(column, audit)


def _stated_cause(column: ColumnRecord, audit: AuditRecord) -> list[str]:
    """What the user said of the blanks, and how much that matters."""
    blank = settling.blank_values(column, audit)
    if column["basis"] == "proxy" or not blank:
        return []
    seen = "the features or the decision" if audit["has_features"] else "the decision"
    causes = {
        "observed": settling.CAUSES["group"],
        "adjusted": f"are random or follow {seen}",
        "both": f"are random, follow the group alone, or follow {seen}",
    }
    said = [f"This assumes that the blanks in {blank} {causes[column['basis']]}."]
    if tipping := column["tipping_point"]:
        odds = "the odds of a group" if blank != "the outcome" else "the odds of an outcome"
        if tipping["factor"] is None:
            said.append(
                f"It stands even if {odds} among the blank rows are off by a factor of 100."
            )
        elif tipping["factor"] == 1:
            said.append(f"If they follow {seen} instead, it does not stand.")
        else:
            sides = "selected and unselected rows"
            if audit["settings"]["labels"]:
                sides = "the rows that a rate counts and the others"
            said.append(
                f"It would change if {odds} among the blank rows differed from the model's by a "
                f"factor of {tipping['factor']:g}, in opposite directions for {sides}."
            )
    return said


def _of_probabilities(audit: AuditRecord) -> list[str]:
    """What a verdict on probabilities is worth, and how to check it."""
    said = []
    columns = [each for each in judged_columns(audit) if each["basis"] == "proxy"]
    if columns and audit["sections"].get("fitted_to_probabilities"):
        said.append(
            "The rule was fitted to the same probabilities, and shares their errors. On them "
            "alone, it can never pass."
        )
    step = settling.next_step(deciding_column(audit), audit)
    return said + [each for each in map(settling.check_of_probabilities, columns) if each != step]


def _of_procedure(audit: AuditRecord) -> list[str]:
    procedure = audit["sections"].get("procedure")
    if not procedure:
        return []
    said = [
        f"Every row was decided by a model that did not train on it, in {procedure['folds']} "
        "folds. The verdict therefore describes the training procedure, and the final model was "
        "fitted on all rows."
    ]
    if procedure.get("pass_withheld"):
        said.append("The setting split.mode: own judges one model on held-out rows.")
    return said


def _omissions(column: ColumnRecord, audit: AuditRecord) -> list[str]:
    name, size = column["name"], audit["settings"]["min_group_size"]
    by_status = {
        status: [group for group in column["groups"] if group["status"] == status]
        for status in ("judged", "too small")
    }
    said = []
    if len(by_status["judged"]) < 2:
        said.append(f"Fewer than two groups of {name} have the {size} rows needed to be judged.")
    elif small := by_status["too small"]:
        rows = plural(sum(group["rows"] for group in small), "row")
        names = [group["group"] for group in small]
        said.append(
            f"The verdict on {name} leaves out {listing(names, len(names))} "
            f"({rows}): a group under {size} rows is too small to judge, unless it is shown "
            "to be beyond the limit."
        )
    if "amounts" in audit:
        return said
    if audit["settings"]["labels"]:
        return said + _rare_outcomes(column, audit)
    rates = {pair["rate"] for pair in column["pairs"]}
    if unmeasured := [
        group["group"]
        for group in by_status["judged"]
        if any(group.get(rate) is None for rate in rates)
    ]:
        said.append(f"Too few outcomes are known to measure {listing(unmeasured)} of {name}.")
    return said


def _rare_outcomes(column: ColumnRecord, audit: AuditRecord) -> list[str]:
    """With more than two classes, the outcomes among which some judged group has no rate."""
    unmeasured = {pair.get("outcome") for pair in column["pairs"] if pair["gap"] is None}
    if rare := [label for label in audit["settings"]["labels"] or () if label in unmeasured]:
        return [
            f"Too few rows are known to have the outcome {listing(rare)} to measure every group "
            f"of {column['name']}."
        ]
    return []


def _of_labels(audit: AuditRecord) -> list[str]:
    """With three labels, every split is one label against the rest, so gaps cannot add up."""
    settings = audit["settings"]
    is_cut = settings["ordered"] or settings.get("cutoffs")
    if not is_pass(audit["verdict"]) or is_cut or len(settings["labels"] or ()) < 4:
        return []
    return [
        "Each label was judged on its own. If they are grades, set order: small gaps can add up."
    ]


def counted(audit: Mapping[str, Any]) -> str:
    """What the rates count, as a sentence without its full stop."""
    settings = current(audit)["settings"]
    if labels := settings["labels"]:
        how = "The grades are, worst first," if settings["ordered"] else "The decisions are"
        return f"{how} {listing(labels, len(labels))}"
    is_favourable = settings["counted_label_is_favourable"]
    how = "The favourable decision is" if is_favourable else "Rates count the decision"
    return f"{how} {listing([settings['counted_label']])}"


def _of_the_sample(audit: AuditRecord) -> list[str]:
    said = ["Rates are weighted; row counts are not."] if audit["weighted"] else []
    if done := audit.get("follow_up"):
        said.append(
            f"{done['drawn']:,} of {done['blank']:,} blank rows were followed up at random, and "
            "stand for the others."
        )
    if audit["people"]:
        people = "1 person" if audit["people"] == 1 else f"{audit['people']:,} people"
        said.append(f"The intervals allow for the {audit['rows']:,} rows being those of {people}.")
    return said


def not_random(what: str, blanks: Randomness) -> str | None:
    """The warning for a column whose blanks are not random."""
    signs = []
    if blanks["decisions_differ"]:
        rate = f"rate of {listing([blanks['label']])}" if "label" in blanks else "selection rate"
        signs.append(
            f"The {rate} is {blanks['selection_rate_known']:.0%} where it is known and "
            f"{blanks['selection_rate_blank']:.0%} where it is blank."
        )
    if blanks["features_differ"]:
        signs.append(
            f"A classifier tells known rows from blank ones (AUC {blanks['auc']:.2f}), and "
            f"{blanks['unlike_share']:.0%} of all decisions were made on rows unlike the "
            "known ones."
        )
    if not signs:
        return None
    return " ".join(
        [
            f"The blanks in {what} are not random.",
            *signs,
            f"Observed figures that use {what} describe the known rows and may not hold for the "
            "rest.",
        ]
    )
