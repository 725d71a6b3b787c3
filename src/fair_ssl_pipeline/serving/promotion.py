"""One night's work in the registry: add the challenger, put it to the gate, record the result."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from mlflow.entities.model_registry import ModelVersion

from fair_ssl_pipeline import __version__
from fair_ssl_pipeline.auditing import drift
from fair_ssl_pipeline.auditing.operating import gives_reasons
from fair_ssl_pipeline.data.rows import digest
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.serving.champion import Examined, contender, examine, load_and_score
from fair_ssl_pipeline.serving.gate import Decision, GateSettings, decide, may_be_guessing
from fair_ssl_pipeline.serving.model import Decider, SavedModel
from fair_ssl_pipeline.serving.packed import Packed
from fair_ssl_pipeline.serving.points import ChampionFiles
from fair_ssl_pipeline.serving.registry import Registry
from fair_ssl_pipeline.serving.shortfall import Count, evidence_of, high_water
from fair_ssl_pipeline.serving.today import Entrant, Today

_STANDING = {
    "pass": "its audit passes",
    "inconclusive": "its audit is inconclusive: the gap is not shown to be within the limit",
    "fail": "it fails its audit",
    None: "today's rows cannot audit it",
}


@dataclass(frozen=True)
class Night:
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
) -> Night:
    """Register today's model unless it is there already, and promote it if the gate allows."""
    registry, entrant, rows = Registry(settings.name, files), Entrant(decider, folds), today.table
    profile = drift.profile(rows.X, rows.s, rows.y, rows.clusters)
    in_use = registry.find("champion")
    found = examine(registry, in_use, entrant, today, evidence_of(profile)) if in_use else None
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
    return Night(earlier | {"gate": gate}, is_fit)


def _known(
    registry: Registry, in_use: ModelVersion | None, found: Examined | None, fingerprint: str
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


def _evidence(profile: dict[str, Any], found: Examined | None) -> list[Count]:
    """Whoever promotes a version in spite of a doubt accepts its table as the new measure."""
    then = found.evidence if found and not found.champion.doubt else []
    return high_water(then, evidence_of(profile))


def _carry_out(
    decision: Decision,
    registry: Registry,
    version: ModelVersion,
    decider: Decider,
    found: Examined | None,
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


def _still(found: Examined, verdict: str, settings: GateSettings) -> tuple[str, bool]:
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
