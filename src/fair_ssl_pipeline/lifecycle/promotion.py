"""Change the champion: through the gate at the end of a run, or by hand."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from typing import Any

import pandas as pd
from mlflow.entities.model_registry import ModelVersion

from fair_ssl_pipeline.data import drift
from fair_ssl_pipeline.data.dataset import Dataset, digest
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.hints import command
from fair_ssl_pipeline.lifecycle.config import GateSettings
from fair_ssl_pipeline.lifecycle.evaluation import CandidateModel
from fair_ssl_pipeline.lifecycle.gate import (
    CandidateMetrics,
    Champion,
    GateDecision,
    decide,
    evidence_of,
    high_water,
    shortfall,
    why_not_first,
)
from fair_ssl_pipeline.lifecycle.holdout import HoldoutEvaluator
from fair_ssl_pipeline.lifecycle.registry import (
    ChampionFiles,
    Registry,
    latest_assumption,
    latest_verdict,
)
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.serving.answering import describe_inputs
from fair_ssl_pipeline.serving.model import Count, Decider, SavedModel
from fair_ssl_pipeline.serving.packed import Packed
from fair_ssl_pipeline.version import __version__

_STANDING = {
    "pass": "its audit passes",
    "conditional_pass": "its audit gives a conditional pass",
    "inconclusive": "its audit is inconclusive: the gap is not shown to be within the limit",
    "fail": "it fails its audit",
    None: "today's rows cannot audit it",
}


@dataclass(frozen=True)
class Registration:
    """What happened, as sections of the report, and whether a model is fit to serve after it."""

    sections: dict[str, Any]
    fit_to_serve: bool


@dataclass(frozen=True)
class ChampionReview:
    """What the gate and the report need of the champion."""

    champion: Champion
    sections: dict[str, Any] = field(default_factory=dict)  # of the report
    inputs: list[str] = field(default_factory=list)
    evidence: list[Count] = field(default_factory=list)
    compared_on: Dataset | None = None  # the rows behind `champion.today`
    works: bool = True
    challenger_verdict: str | None = None  # on the rows that can judge both


def register(
    model: Trained,
    description: TableDescription,
    verdict: str,
    holdout: HoldoutEvaluator,
    settings: GateSettings,
    files: ChampionFiles | None = None,
    assumption: str | None = None,
) -> Registration:
    """Register today's model unless it is there already, and promote it if the gate allows."""
    registry, rows = Registry(settings.name, files), holdout.table
    decider = Decider(model.estimator, description.model_dump(), model.group_aware)
    challenger = CandidateModel(decider, model.folds)
    profile = drift.profile(rows.X_to_profile, rows.s, rows.y, rows.clusters)
    in_use = registry.find("champion")
    review = _review(registry, in_use, challenger, holdout, profile) if in_use else None
    # With a champion, the gate already asks for a model that is as good.
    is_first = review is None or bool(review.champion.dropped)
    held_out = holdout.held_out_score(challenger) if is_first else None

    fingerprint = _fingerprint(model, holdout, settings)
    version = _registered_as(fingerprint, registry, in_use, review)
    own_rows, promoted = holdout.comparison_rows(challenger), False
    shared = review.compared_on if review else None
    compared_on = own_rows if shared is None else shared

    @cache
    def measure() -> CandidateMetrics:
        return replace(
            holdout.measure(challenger, "", verdict, compared_on, with_gaps=shared is not None),
            shared_verdict=review.challenger_verdict if review else None,
            below_incumbent=holdout.below_incumbent(challenger) if is_first else "",
        )

    if version and (version is in_use or "decision" in version.tags):
        reason = _unchanged(registry, version, is_champion=version is in_use)
    else:
        measured = measure()
        # A version with no decision is from a killed run, and gets its decision now.
        if version is None:
            saved = SavedModel(
                decider,
                model.name,
                holdout.validation.split_rule,
                rows.fingerprint,
                fingerprint,
                measured.score if compared_on is own_rows else holdout.score(challenger, own_rows),
                profile,
                _evidence(profile, review),
                Packed.of(model.folds) if model.folds else (),
            )
            version = registry.add(saved, verdict, assumption)
        registry.set_challenger(version)
        decision = decide(
            replace(measured, version=str(version.version)),
            review.champion if review else None,
            settings,
            objective=holdout.goal.objective,
            rolled_back=registry.rolled_back,
            held_out=held_out,
        )
        reason = _carry_out(decision, registry, version, decider, review)
        reason += _note_new_release(registry, version)
        promoted = decision.outcome == "promoted"
    registry.publish()

    if promoted or version is in_use:
        ending = f"The champion is version {version.version}; {_STANDING[verdict]}."
        is_fit = settings.accepts(verdict)
    elif review and not is_first:
        ending, is_fit = _champion_stays(review, verdict, settings)
        if model.gives_reasons:
            ending += " The scorecard of this run is not the one in use."
    else:
        ending = "There is no champion."
        if review:
            gone, number = listing(review.champion.dropped), review.champion.version
            ending = f"The champion, version {number}, reads {gone}, now dropped."
        is_fit = settings.accepts(verdict) and not why_not_first(measure(), held_out)
    gate = {"promoted": promoted, "version": str(version.version), "reason": f"{reason} {ending}"}
    of_champion = review.sections if review and version is not in_use else {}
    return Registration(of_champion | {"gate": gate}, is_fit)


def _review(
    registry: Registry,
    version: ModelVersion,
    challenger: CandidateModel,
    holdout: HoldoutEvaluator,
    profile: dict[str, Any],
) -> ChampionReview:
    """Measure the champion on today's table, whose `drift.profile` this is."""
    number, rows = str(version.version), holdout.table
    try:
        saved = _load_and_try(registry, version)
    except InputError as error:
        return ChampionReview(Champion(number, obstacle=str(error).rstrip(".")), works=False)
    model, inputs = CandidateModel(saved.decider, saved.folds), saved.decider.inputs
    sections: dict[str, Any] = {}
    evidence = saved.evidence or evidence_of(saved.profile)
    try:
        if saved.data_fingerprint != rows.fingerprint:
            sections["drift"] = drift.compare(saved.profile, rows.X_to_profile, rows.s, rows.y)
        doubt = _doubt_about_table(evidence, evidence_of(profile), sections.get("drift", {}))
        if dropped := saved.decider.dropped_from(rows.description):
            # Under other roles, such as a feature that has become sensitive, the counts differ.
            doubt = (
                doubt if saved.decider.description.sensitive == rows.description.sensitive else ""
            )
            absent = Champion(number, doubt=doubt, dropped=dropped)
            return ChampionReview(absent, sections, inputs, evidence)
        holdout = holdout.for_earlier(saved)
        found = holdout.finding(model)
        compared_on = holdout.comparison_rows(model, challenger)
        measured = holdout.measure(model, number, found.verdict, compared_on)
        measured = replace(measured, shared_verdict=holdout.shared_verdict(model, challenger))
        challenger_verdict = holdout.shared_verdict(challenger, model)
    except InputError as error:  # It is asked about a new group, say.
        return ChampionReview(Champion(number, obstacle=str(error).rstrip(".")), sections, inputs)
    if (found.verdict, found.assumption) != (latest_verdict(version), latest_assumption(version)):
        registry.tag(
            version, latest_assumption=found.assumption or "", latest_verdict=found.verdict
        )
    sections["champion"] = {
        "version": number,
        "verdict": found.verdict,
        "assumption": found.assumption,
        "gap": found.gap.value,
        "interval": (found.gap.lower, found.gap.upper),
    }
    champion = Champion(number, measured, saved.validation, "", doubt, holdout.is_by_time)
    return ChampionReview(
        champion, sections, inputs, evidence, compared_on, True, challenger_verdict
    )


def _load_and_try(registry: Registry, version: ModelVersion) -> SavedModel:
    """Load a version and have it decide a row, as `predict` would."""
    saved = registry.load(version)
    decider = saved.decider
    try:
        decider.decide(decider.read(pd.DataFrame(dict.fromkeys(decider.inputs, (None,)))).table)
    except Exception as error:  # such as a model from another scikit-learn
        raise InputError(
            "Version {version} cannot score: {cause}",
            code="version_cannot_score",
            version=int(version.version),
            cause=error,
        ) from error
    return saved


def _doubt_about_table(then: list[Count], now: list[Count], changes: dict[str, Any]) -> str:
    if loss := shortfall(then, now):
        return f"it has clearly less evidence than the champion: {loss}"
    for column in changes.get("columns", ()):
        if column["clearly_off"]:
            return f"against the champion's table, {listing([column['name']])} {column['note']}"
    return ""


def _fingerprint(model: Trained, holdout: HoldoutEvaluator, settings: GateSettings) -> str:
    """A digest of the release, the data, and each setting that shapes a model or its promotion."""
    rules = [
        holdout.requirement.keywords,
        asdict(holdout.goal),
        holdout.explainable_only,
        settings.model_dump(),
    ]
    return digest(__version__, holdout.validation.fingerprint, model.name, model.settings, rules)


def _registered_as(
    fingerprint: str, registry: Registry, in_use: ModelVersion | None, review: ChampionReview | None
) -> ModelVersion | None:
    """The version that already is today's model. One whose files are gone does not count."""
    if in_use and review and review.works and in_use.tags.get("fingerprint") == fingerprint:
        return in_use
    latest = registry.find("latest")
    if latest and latest.tags.get("fingerprint") == fingerprint:
        with suppress(InputError):
            _load_and_try(registry, latest)
            return latest
    return None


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


def _evidence(profile: dict[str, Any], review: ChampionReview | None) -> list[Count]:
    """Whoever promotes a version in spite of a doubt accepts its table as the new measure."""
    then = review.evidence if review and not review.champion.doubt else []
    return high_water(then, evidence_of(profile))


def _carry_out(
    decision: GateDecision,
    registry: Registry,
    version: ModelVersion,
    decider: Decider,
    review: ChampionReview | None,
) -> str:
    """Record the gate's decision, act on it, and return its reason."""
    reason, needed = decision.reason, (review and review.inputs) or decider.inputs
    if more := [name for name in decider.inputs if name not in needed]:
        reason += f" To score with it, rows also need {listing(more)}."
    # In this order, a kill leaves no tag that claims more than has happened.
    registry.tag(version, gate_reason=reason)
    if decision.outcome == "promoted":
        _load_and_try(registry, version)
        registry.promote(version)
    registry.tag(version, reason=reason, decision=decision.outcome)
    return reason


def _note_new_release(registry: Registry, version: ModelVersion) -> str:
    """Record that this release made the version. After an upgrade, return why there is one."""
    if registry.release == __version__:
        return ""
    registry.release = __version__
    if int(version.version) == 1:
        return ""
    return (
        " Another release of fair-ssl-pipeline made the version before it. Each version carries "
        "its own code, so a new release registers one even if data and settings are unchanged."
    )


def _champion_stays(
    review: ChampionReview, verdict: str, settings: GateSettings
) -> tuple[str, bool]:
    """What to say of a champion that stays, and whether it is fit to serve."""
    number, measured = review.champion.version, review.champion.today
    if not review.works:
        return f"The champion, version {number}, does not work: nothing can be scored.", False
    own = measured.verdict if measured else None
    ending = f"The champion is still version {number}; {_STANDING[own]}."
    return ending, settings.accepts(own or verdict)


def promote(registry: Registry, version: str | None = None) -> str:
    """Make a version (by default the challenger) champion, and end a rollback's manual mode."""
    chosen, champion = registry.require(version or "challenger"), registry.find("champion")
    verdict = latest_verdict(chosen)
    if champion and champion.version == chosen.version:
        message = f"Version {chosen.version} is the champion already."
    else:
        if version is None and verdict == "fail":
            raise InputError(
                "The challenger, version {version}, fails its audit. Nothing was changed. To use "
                "it all the same, run {command}.",
                command=command("fair-ssl promote", chosen.version),
                code="challenger_fails",
                version=int(chosen.version),
            )
        # A version that cannot score must not replace one that can.
        _load_and_try(registry, chosen)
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
            "Version {version} replaced no version that is in the registry, so there is none to "
            "return to. `fair-ssl promote VERSION` chooses any version.",
            code="nothing_to_roll_back",
            version=int(champion.version),
        )
    _load_and_try(registry, earlier)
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
        f"manual until the next promote. {command('fair-ssl promote', earlier.version)} "
        "ends that and keeps this champion."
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
        f"Inputs:     {describe_inputs(_load_and_try(registry, champion).decider)}",
        f"To serve:   mlflow models serve -m models:/{registry.name}@champion --env-manager local",
        "            with MLFLOW_TRACKING_URI set to your server, or else to sqlite:///mlflow.db,",
        "            and MLFLOW_DISABLE_TELEMETRY=true",
    ]
    return "\n".join(lines)
