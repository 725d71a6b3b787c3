"""The champion by hand: `fair-ssl promote`, `rollback` and `status`."""

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.serving.answering import describe_inputs
from fair_ssl_pipeline.serving.champion import load_and_score
from fair_ssl_pipeline.serving.registry import Registry, latest_verdict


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
