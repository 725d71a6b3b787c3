"""Set the champion by hand: `fair-ssl promote` and `fair-ssl rollback`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kedro.framework.session import KedroSession
from kedro.framework.startup import bootstrap_project
from kedro.utils import is_kedro_project

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.serving.lock import workspace_lock
from fair_ssl_pipeline.serving.registry import Registry


def promote(root: Path, version: str | None = None) -> str:
    """Make a version (by default the challenger) champion, and resume automatic promotion."""
    with _open_registry(root) as registry:
        chosen = registry.require(version or "challenger")
        registry.load(chosen)  # A version that cannot score must not replace one that can.
        registry.promote(chosen)
        reason = f"Version {chosen.version} is promoted by hand."
        registry.tag(chosen, reason=reason, decision="promoted")
        registry.rolled_back = False
        return f"{reason} It is the champion; its audit's verdict was {chosen.tags['verdict']}."


def rollback(root: Path) -> str:
    """Return to the version that the champion replaced, and suspend automatic promotion."""
    with _open_registry(root) as registry:
        champion = registry.require("champion")
        if "replaced" not in champion.tags:
            raise InputError(
                f"Version {champion.version} is the first champion, so there is none to return "
                "to. `fair-ssl promote VERSION` chooses any version."
            )
        earlier = registry.require(champion.tags["replaced"])
        registry.load(earlier)
        # First, so that no crash lets the next run undo the rollback.
        registry.rolled_back = True
        registry.set_champion(earlier)
        reason = f"Version {champion.version} is rolled back by hand."
        registry.tag(champion, reason=reason, decision="rolled back")
        return (
            f"{reason} Version {earlier.version} is the champion again, and promotion is manual "
            "until the next `fair-ssl promote`."
        )


@contextmanager
def _open_registry(root: Path) -> Iterator[Registry]:
    """Open MLflow exactly as a run does, with the workspace's settings and hooks."""
    if not is_kedro_project(root):
        raise InputError(f"{root} is not a workspace. Run this in the folder of `kedro run`.")
    bootstrap_project(root)
    with workspace_lock(root), KedroSession.create(root) as session:
        session.load_context()
        yield Registry()
