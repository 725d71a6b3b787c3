"""One night's work in the registry: add the challenger, put it to the gate, record the result."""

from dataclasses import dataclass
from typing import Any

from mlflow.entities.model_registry import ModelVersion

from fair_ssl_pipeline import __version__
from fair_ssl_pipeline.auditing import drift
from fair_ssl_pipeline.data.rows import digest
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.serving.evidence import Today
from fair_ssl_pipeline.serving.gate import Champion, Contender, GateSettings, decide
from fair_ssl_pipeline.serving.model import Decider, SavedModel
from fair_ssl_pipeline.serving.registry import Registry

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
) -> Night:
    """Register today's model unless it is there already, and promote it if the gate allows."""
    registry = Registry()
    in_use = registry.find("champion")
    champion, sections = _examine(registry, in_use, today) if in_use else (None, {})

    rules = [today.objective, today.audit_settings, settings.model_dump()]
    fingerprint = digest(__version__, today.validation.fingerprint, method, method_settings, rules)
    known = (in_use, registry.find("latest"))
    version = next((v for v in known if v and v.tags.get("fingerprint") == fingerprint), None)
    promoted = False
    if version and (version is in_use or "decision" in version.tags):
        if "decision" not in version.tags:  # The run that promoted it was killed just after.
            registry.tag(version, decision="promoted")
        reason = f"No new version: data and settings are unchanged since version {version.version}."
        if version is not in_use:
            reason += f" {version.tags['reason']}"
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
            champion,
            settings,
            objective=today.objective,
            rolled_back=registry.rolled_back,
        )
        reason, promoted = decision.reason, decision.outcome == "promoted"
        registry.tag(version, reason=reason)
        if promoted:
            registry.promote(version)
        registry.tag(version, decision=decision.outcome)

    standing: str | None = None
    if promoted or version is in_use:
        standing = verdict
        reason += f" The champion is version {version.version}; {_STANDING[standing]}."
    elif champion:
        standing = champion.today.verdict if champion.today else None
        reason += f" The champion is still version {champion.version}; {_STANDING[standing]}."
    else:
        reason += " There is no champion."
    gate = {"promoted": promoted, "version": str(version.version), "reason": reason}
    earlier = {} if version is in_use else sections
    return Night(earlier | {"gate": gate}, settings.accepts(standing or verdict))


def _examine(
    registry: Registry, version: ModelVersion, today: Today
) -> tuple[Champion, dict[str, Any]]:
    """Measure the champion on today's rows, for the gate and for the report."""
    number, rows = str(version.version), today.table
    sections: dict[str, Any] = {}
    try:
        model = registry.load(version)
        if model.data_fingerprint != rows.fingerprint:
            sections["drift"] = drift.compare(model.profile, rows.X, rows.s, rows.y)
        if obstacle := today.obstacle(model):
            return Champion(number, obstacle=obstacle), sections
        score, gap = today.validate(model.decider)
        audit = today.audit(model.decider)
    except InputError as error:  # Its file is damaged, say, or it is asked about a new group.
        return Champion(number, obstacle=str(error).rstrip(".")), sections
    sections["champion"] = {
        "version": number,
        "verdict": audit.verdict,
        "gap": audit.gap,
        "interval": audit.interval,
    }
    contender = Contender(number, score, gap, audit.verdict, model.decider.group_aware)
    return Champion(number, contender, model.validation), sections
