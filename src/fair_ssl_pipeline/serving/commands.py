"""Set the champion by hand: `fair-ssl promote` and `fair-ssl rollback`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from kedro.framework.session import KedroSession
from kedro.framework.startup import bootstrap_project
from kedro.utils import find_kedro_project

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.serving.lock import workspace_lock
from fair_ssl_pipeline.serving.registry import Registry, latest_verdict


def promote(folder: Path, version: str | None = None) -> str:
    """Make a version (by default the challenger) champion, and end a rollback's manual mode."""
    with _open_registry(folder) as registry:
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
            registry.load(chosen)  # A version that cannot score must not replace one that can.
            registry.promote(chosen)
            reason = f"Version {chosen.version} is promoted by hand."
            registry.tag(chosen, reason=reason, decision="promoted")
            message = f"{reason} It is the champion; its audit's verdict is {verdict}."
        if registry.rolled_back:
            registry.rolled_back = False
            message += " The rollback no longer holds up promotion."
        return message


def rollback(folder: Path) -> str:
    """Return to the version that the champion replaced, and suspend automatic promotion."""
    with _open_registry(folder) as registry:
        champion = registry.require("champion")
        earlier = registry.find(champion.tags["replaced"]) if "replaced" in champion.tags else None
        if earlier is None:
            raise InputError(
                f"Version {champion.version} replaced no version that is in the registry, so there "
                "is none to return to. `fair-ssl promote VERSION` chooses any version."
            )
        registry.load(earlier)
        # First, so that no crash lets the next run undo the rollback.
        registry.rolled_back = True
        registry.set_champion(earlier)
        left = f"Version {champion.version} is rolled back by hand."
        back = f"Version {earlier.version} is the champion again"
        registry.tag(champion, reason=left, decision="rolled back")
        registry.tag(earlier, reason=f"{back}, after a rollback.", decision="promoted")
        return (
            f"{left} {back}; its audit's verdict is {latest_verdict(earlier)}.\nPromotion is "
            f"manual until the next promote. `fair-ssl promote {earlier.version}` ends that and "
            "keeps this champion."
        )


@contextmanager
def _open_registry(folder: Path) -> Iterator[Registry]:
    """Open MLflow exactly as a run does, with the workspace's settings and hooks."""
    root = find_kedro_project(folder)
    if root is None:
        raise InputError(f"{folder} is not in a workspace. Run this where you run `kedro run`.")
    bootstrap_project(root)
    with workspace_lock(root), KedroSession.create(root) as session:
        cast(KedroSession, session).load_context()
        yield Registry()
