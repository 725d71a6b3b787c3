"""One night's work in the registry: add the challenger, put it to the gate, record the result."""

from dataclasses import dataclass, field
from typing import Any

from mlflow.entities.model_registry import ModelVersion

from fair_ssl_pipeline import __version__
from fair_ssl_pipeline.auditing import drift
from fair_ssl_pipeline.data.rows import digest
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.serving.gate import Champion, Contender, GateSettings, decide
from fair_ssl_pipeline.serving.model import Decider, SavedModel
from fair_ssl_pipeline.serving.registry import Registry, latest_verdict
from fair_ssl_pipeline.serving.today import Today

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


@dataclass(frozen=True)
class _Incumbent:
    """The champion as today's run finds it."""

    champion: Champion
    sections: dict[str, Any]  # of the report
    inputs: list[str] = field(default_factory=list)


def register(
    decider: Decider,
    method: str,
    method_settings: dict[str, Any],
    verdict: str,
    today: Today,
    settings: GateSettings,
) -> Night:
    """Register today's model unless it is there already, and promote it if the gate allows."""
    registry = Registry()
    in_use = registry.find("champion")
    incumbent = _examine(registry, in_use, today) if in_use else None

    rules = [*today.rules, settings.model_dump()]
    fingerprint = digest(__version__, today.validation.fingerprint, method, method_settings, rules)
    known = (in_use, registry.find("latest"))
    version = next((v for v in known if v and v.tags.get("fingerprint") == fingerprint), None)
    promoted = False
    if version and (version is in_use or "decision" in version.tags):
        reason = _unchanged(registry, version, is_champion=version is in_use)
    else:
        score, gap = today.validate(decider)
        # A version with no decision is from a killed run, and gets its decision now.
        if version is None:
            rows, split = today.table, today.validation
            profile = drift.profile(rows.X, rows.s, rows.y)
            model = SavedModel(
                decider, method, split.split_rule, rows.fingerprint, fingerprint, score, profile
            )
            version = registry.add(model, verdict)
        registry.set_challenger(version)
        decision = decide(
            Contender(str(version.version), score, gap, verdict, decider.group_aware),
            incumbent.champion if incumbent else None,
            settings,
            objective=today.objective,
            rolled_back=registry.rolled_back,
        )
        reason, promoted = decision.reason, decision.outcome == "promoted"
        needed = (incumbent and incumbent.inputs) or decider.inputs
        if more := [name for name in decider.inputs if name not in needed]:
            reason += f" To score with it, rows also need {listing(more)}."
        # In this order, a kill leaves no tag that claims more than has happened.
        registry.tag(version, gate_reason=reason)
        if promoted:
            registry.promote(version)
        registry.tag(version, reason=reason, decision=decision.outcome)

    standing: str | None = None
    if promoted or version is in_use:
        standing = verdict
        reason += f" The champion is version {version.version}; {_STANDING[standing]}."
    elif incumbent:
        champion = incumbent.champion
        standing = champion.today.verdict if champion.today else None
        reason += f" The champion is still version {champion.version}; {_STANDING[standing]}."
    else:
        reason += " There is no champion."
    gate = {"promoted": promoted, "version": str(version.version), "reason": reason}
    earlier = incumbent.sections if incumbent and version is not in_use else {}
    return Night(earlier | {"gate": gate}, settings.accepts(standing or verdict))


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


def _examine(registry: Registry, version: ModelVersion, today: Today) -> _Incumbent:
    """Measure the champion on today's rows, for the gate and for the report."""
    number, rows = str(version.version), today.table
    sections: dict[str, Any] = {}
    try:
        model = registry.load(version)
        if model.data_fingerprint != rows.fingerprint:
            sections["drift"] = drift.compare(model.profile, rows.X, rows.s, rows.y)
        if obstacle := today.obstacle(model):
            return _Incumbent(Champion(number, obstacle=obstacle), sections, model.decider.inputs)
        score, gap = today.validate(model.decider)
        audit = today.audit(model.decider)
    except InputError as error:  # Its file is damaged, say, or it is asked about a new group.
        return _Incumbent(Champion(number, obstacle=str(error).rstrip(".")), sections)
    if audit.verdict != latest_verdict(version):
        registry.tag(version, latest_verdict=audit.verdict)
    sections["champion"] = {
        "version": number,
        "verdict": audit.verdict,
        "gap": audit.gap,
        "interval": audit.interval,
    }
    contender = Contender(number, score, gap, audit.verdict, model.decider.group_aware)
    return _Incumbent(Champion(number, contender, model.validation), sections, model.decider.inputs)
