"""Change the champion: through the gate at the end of a run, or by hand."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from mlflow.entities.model_registry import ModelVersion

from fair_ssl_pipeline import __version__
from fair_ssl_pipeline.core.intervals import UNDEFINED
from fair_ssl_pipeline.data import drift
from fair_ssl_pipeline.data.dataset import Dataset, digest
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.judging.operating_point import gives_reasons
from fair_ssl_pipeline.lifecycle.evaluation import Entrant, Today
from fair_ssl_pipeline.lifecycle.gate import (
    CandidateMetrics,
    Champion,
    GateDecision,
    GateSettings,
    decide,
    may_be_guessing,
)
from fair_ssl_pipeline.lifecycle.registry import ChampionFiles, Registry, latest_verdict
from fair_ssl_pipeline.serving.answering import describe_inputs
from fair_ssl_pipeline.serving.model import Decider, SavedModel
from fair_ssl_pipeline.serving.packed import Packed
from fair_ssl_pipeline.serving.shortfall import Count, evidence_of, high_water, shortfall

# The champion as today's run finds it: whether it works, and how it does on today's rows.


@dataclass(frozen=True)
class ChampionReview:
    """What the gate and the report need of the champion."""

    champion: Champion
    sections: dict[str, Any] = field(default_factory=dict)  # of the report
    inputs: list[str] = field(default_factory=list)
    evidence: list[Count] = field(default_factory=list)
    compared_on: Dataset | None = None  # the rows behind `champion.today`
    works: bool = True


def load_and_score(registry: Registry, version: ModelVersion) -> SavedModel:
    """Load a version and have it decide on a row, as `predict` would."""
    model = registry.load(version)
    decider = model.decider
    try:
        decider.decide(decider.read(pd.DataFrame(dict.fromkeys(decider.inputs, (None,)))).table)
    except Exception as error:  # such as a model from another scikit-learn
        raise InputError(f"Version {version.version} cannot score: {error}") from error
    return model


def review_champion(
    registry: Registry, version: ModelVersion, challenger: Entrant, today: Today, now: list[Count]
) -> ChampionReview:
    """Measure the champion on today's rows. `now` is today's evidence."""
    number, rows = str(version.version), today.table
    try:
        model = load_and_score(registry, version)
    except InputError as error:
        return ChampionReview(Champion(number, obstacle=str(error).rstrip(".")), works=False)
    sections: dict[str, Any] = {}
    then, inputs = model.evidence or evidence_of(model.profile), model.decider.inputs
    try:
        if model.data_fingerprint != rows.fingerprint:
            sections["drift"] = drift.compare(model.profile, rows.X, rows.s, rows.y)
        if obstacle := today.obstacle(model):
            raise InputError(obstacle)
        entrant, today = Entrant(model.decider, model.folds), today.unseen_by(model)
        audit = today.verdict(entrant)
        compared_on = today.comparing(entrant, challenger)
        standing = contender(number, entrant, audit.verdict, today, compared_on)
    except InputError as error:  # It is asked about a new group, say.
        return ChampionReview(Champion(number, obstacle=str(error).rstrip(".")), sections, inputs)
    if audit.verdict != latest_verdict(version):
        registry.tag(version, latest_verdict=audit.verdict)
    sections["champion"] = {
        "version": number,
        "verdict": audit.verdict,
        "gap": audit.gap.value,
        "interval": (audit.gap.lower, audit.gap.upper),
    }
    doubt = _doubt(then, now, sections)
    champion = Champion(number, standing, model.validation, "", doubt, today.is_by_time)
    return ChampionReview(champion, sections, inputs, then, compared_on)


def _doubt(then: list[Count], now: list[Count], sections: dict[str, Any]) -> str:
    if loss := shortfall(then, now):
        return f"it has clearly less evidence than the champion: {loss}"
    for column in sections.get("drift", {}).get("columns", ()):
        if column["clearly_off"]:
            return f"against the champion's table, {listing([column['name']])} {column['note']}"
    return ""


def contender(
    number: str, entrant: Entrant, verdict: str, today: Today, rows: Dataset, is_alone: bool = False
) -> CandidateMetrics:
    """A model on these rows. Only what the requirement limits is compared, and only in a pair."""
    if is_alone:
        score, gap, ratio = today.score(entrant, rows), UNDEFINED, None
    else:
        score, found = today.measure(entrant, rows)
        gap = UNDEFINED if today.requirement.max_gap is None else found.gap
        ratio = None if today.requirement.min_ratio is None else found.ratio
    decider, off_goal = entrant.decider, today.off_goal(entrant, rows)
    lacks_reasons = today.explainable_only and not gives_reasons(decider.estimator)
    return CandidateMetrics(
        number, score, gap, verdict, decider.group_aware, ratio, off_goal, lacks_reasons
    )


# One night's work in the registry: add the challenger, put it to the gate, record the result.


_STANDING = {
    "pass": "its audit passes",
    "inconclusive": "its audit is inconclusive: the gap is not shown to be within the limit",
    "fail": "it fails its audit",
    None: "today's rows cannot audit it",
}


@dataclass(frozen=True)
class Registration:
    """What happened, as sections of the report, and whether a model is fit to serve after it."""

    sections: dict[str, Any]
    fit_to_serve: bool


def register(
    decider: Decider,
    method: str,
    method_settings: dict[str, Any],
    verdict: str,
    today: Today,
    settings: GateSettings,
    folds: Sequence[Any] = (),
    files: ChampionFiles | None = None,
) -> Registration:
    """Register today's model unless it is there already, and promote it if the gate allows."""
    registry, entrant, rows = Registry(settings.name, files), Entrant(decider, folds), today.table
    profile = drift.profile(rows.X, rows.s, rows.y, rows.clusters)
    in_use = registry.find("champion")
    found = (
        review_champion(registry, in_use, entrant, today, evidence_of(profile)) if in_use else None
    )
    # With a champion, the gate already asks for a model that is as good.
    held_out = None if found else today.held_out_score(entrant)

    rules = [*today.rules, settings.model_dump()]
    fingerprint = digest(__version__, today.validation.fingerprint, method, method_settings, rules)
    version = _known(registry, in_use, found, fingerprint)
    promoted = False
    if version and (version is in_use or "decision" in version.tags):
        reason = _unchanged(registry, version, is_champion=version is in_use)
    else:
        own_rows = today.comparing(entrant)
        shared = found.compared_on if found else None
        compared_on = own_rows if shared is None else shared
        challenger = contender("", entrant, verdict, today, compared_on, is_alone=shared is None)
        # A version with no decision is from a killed run, and gets its decision now.
        if version is None:
            model = SavedModel(
                decider,
                method,
                today.validation.split_rule,
                rows.fingerprint,
                fingerprint,
                challenger.score if compared_on is own_rows else today.score(entrant, own_rows),
                profile,
                _evidence(profile, found),
                Packed.of(folds) if folds else (),
            )
            version = registry.add(model, verdict)
        registry.set_challenger(version)
        decision = decide(
            replace(challenger, version=str(version.version)),
            found.champion if found else None,
            settings,
            objective=today.goal.objective,
            rolled_back=registry.rolled_back,
            held_out=held_out,
        )
        reason = _carry_out(decision, registry, version, decider, found)
        promoted = decision.outcome == "promoted"
    registry.publish()

    if promoted or version is in_use:
        ending, is_fit = (
            _standing(f"is version {version.version}", verdict),
            settings.accepts(verdict),
        )
    elif found:
        ending, is_fit = _still(found, verdict, settings)
    else:
        is_guessing = held_out is not None and may_be_guessing(held_out)
        is_unfit = is_guessing or today.off_goal(entrant, today.comparing(entrant))
        ending, is_fit = "There is no champion.", settings.accepts(verdict) and not is_unfit
    gate = {"promoted": promoted, "version": str(version.version), "reason": f"{reason} {ending}"}
    if found and not (promoted or version is in_use) and gives_reasons(decider.estimator):
        gate["reason"] = f"{gate['reason']} The scorecard of this run is not the one in use."
    earlier = found.sections if found and version is not in_use else {}
    return Registration(earlier | {"gate": gate}, is_fit)


def _known(
    registry: Registry, in_use: ModelVersion | None, found: ChampionReview | None, fingerprint: str
) -> ModelVersion | None:
    """The version that already is today's model. One whose files are gone does not count."""
    is_broken = found is not None and not found.works
    for version in (None if is_broken else in_use, registry.find("latest")):
        if version and version.tags.get("fingerprint") == fingerprint:
            with suppress(InputError):
                if version is not in_use:
                    load_and_score(registry, version)
                return version
    return None


def _evidence(profile: dict[str, Any], found: ChampionReview | None) -> list[Count]:
    """Whoever promotes a version in spite of a doubt accepts its table as the new measure."""
    then = found.evidence if found and not found.champion.doubt else []
    return high_water(then, evidence_of(profile))


def _carry_out(
    decision: GateDecision,
    registry: Registry,
    version: ModelVersion,
    decider: Decider,
    found: ChampionReview | None,
) -> str:
    """Record the gate's decision, act on it, and return its reason."""
    reason, needed = decision.reason, (found and found.inputs) or decider.inputs
    if more := [name for name in decider.inputs if name not in needed]:
        reason += f" To score with it, rows also need {listing(more)}."
    # In this order, a kill leaves no tag that claims more than has happened.
    registry.tag(version, gate_reason=reason)
    if decision.outcome == "promoted":
        load_and_score(registry, version)
        registry.promote(version)
    registry.tag(version, reason=reason, decision=decision.outcome)
    return reason


def _standing(which: str, verdict: str | None) -> str:
    return f"The champion {which}; {_STANDING[verdict]}."


def _still(found: ChampionReview, verdict: str, settings: GateSettings) -> tuple[str, bool]:
    """What to say of a champion that stays, and whether it is fit to serve."""
    champion = found.champion
    if not found.works:
        return (
            f"The champion, version {champion.version}, does not work: nothing can be scored.",
            False,
        )
    standing = champion.today.verdict if champion.today else None
    ending = _standing(f"is still version {champion.version}", standing)
    return ending, settings.accepts(standing or verdict)


def _unchanged(registry: Registry, version: ModelVersion, is_champion: bool) -> str:
    """Say that today's model is a known version, and what became of that."""
    reason = f"No new version: data and settings are unchanged since version {version.version}."
    if is_champion:
        if "decision" not in version.tags:  # The run that promoted it was killed just after.
            registry.tag(version, reason=version.tags.get("gate_reason", ""), decision="promoted")
        return reason
    if version.tags["decision"] == "promoted":
        return f"{reason} It was the champion until another was promoted by hand."
    return f"{reason} {version.tags['reason']}"


# The champion by hand: `fair-ssl promote`, `rollback` and `status`.


def promote(registry: Registry, version: str | None = None) -> str:
    """Make a version (by default the challenger) champion, and end a rollback's manual mode."""
    chosen, champion = registry.require(version or "challenger"), registry.find("champion")
    verdict = latest_verdict(chosen)
    if champion and champion.version == chosen.version:
        message = f"Version {chosen.version} is the champion already."
    else:
        if version is None and verdict == "fail":
            raise InputError(
                f"The challenger, version {chosen.version}, fails its audit. Nothing was "
                f"changed. To use it all the same, run `fair-ssl promote {chosen.version}`."
            )
        # A version that cannot score must not replace one that can.
        load_and_score(registry, chosen)
        registry.promote(chosen)
        reason = f"Version {chosen.version} is promoted by hand."
        registry.tag(chosen, reason=reason, decision="promoted")
        message = f"{reason} It is the champion; its audit's verdict is {verdict}."
    if registry.rolled_back:
        registry.rolled_back = False
        message += " The rollback no longer holds up promotion."
    registry.publish()
    return message


def rollback(registry: Registry) -> str:
    """Return to the version that the champion replaced, and suspend automatic promotion."""
    champion = registry.require("champion")
    earlier = registry.find(champion.tags["replaced"]) if "replaced" in champion.tags else None
    if earlier is None:
        raise InputError(
            f"Version {champion.version} replaced no version that is in the registry, so there "
            "is none to return to. `fair-ssl promote VERSION` chooses any version."
        )
    load_and_score(registry, earlier)
    # First, so that no crash lets the next run undo the rollback.
    registry.rolled_back = True
    registry.set_champion(earlier)
    left = f"Version {champion.version} is rolled back by hand."
    back = f"Version {earlier.version} is the champion again"
    registry.tag(champion, reason=left, decision="rolled back")
    registry.tag(earlier, reason=f"{back}, after a rollback.", decision="promoted")
    registry.publish()
    return (
        f"{left} {back}; its audit's verdict is {latest_verdict(earlier)}.\nPromotion is "
        f"manual until the next promote. `fair-ssl promote {earlier.version}` ends that and "
        "keeps this champion."
    )


def status(registry: Registry) -> str:
    """Name the model and its champion, and say what it reads and where MLflow finds it."""
    champion = registry.require("champion")
    earlier = [str(version.version) for version in registry.rollback_chain()[1:]]
    lines = [
        f"Model:      {registry.name}",
        f"Champion:   version {champion.version} ({champion.tags.get('method')}); its audit's "
        f"verdict is {latest_verdict(champion)}.",
        f"Rollback:   to version {earlier[0]}." if earlier else "Rollback:   no earlier champion.",
    ]
    challenger = registry.find("challenger")
    if challenger and challenger.version != champion.version:
        lines.append(f"Challenger: {challenger.tags.get('reason', challenger.version)}")
    if registry.rolled_back:
        lines.append("Promotion:  manual since a rollback, until the next `fair-ssl promote`.")
    lines += [
        f"Inputs:     {describe_inputs(load_and_score(registry, champion).decider)}",
        f"To serve:   mlflow models serve -m models:/{registry.name}@champion --env-manager local",
        "            with MLFLOW_TRACKING_URI set to your server, or else to sqlite:///mlflow.db,",
        "            and MLFLOW_DISABLE_TELEMETRY=true",
    ]
    return "\n".join(lines)
