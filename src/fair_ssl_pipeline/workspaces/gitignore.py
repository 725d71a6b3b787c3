"""Keep a workspace's rows and credentials out of git."""

from pathlib import Path

from fair_ssl_pipeline.files import CHECKSUMS, SCRATCH, git_pattern, ignore_in_git

LEDGERS = "*.ids-*.parquet"
PRIVATE = (
    *("conf/local/", "/conf/**/credentials*", "/conf-before-*/", "/data/", "/.viz/"),
    *("/mlflow.db*", "/mlartifacts/", "/mlruns/", LEDGERS, f"{SCRATCH}*", CHECKSUMS),
)
# Only for a folder that `init` starts: in any other, they would hide the user's own files.
TABLES = tuple(
    f"*.{suffix}"
    for suffix in ("csv", "tsv", "xlsx", "xls", "parquet", "sav", "dta", "sas7bdat", "gz", "zip")
)


def ignore_private(root: Path, *tables: str | Path | None) -> None:
    """Add the lines that .gitignore lacks, with one for each of `tables` in the workspace."""
    root, patterns = root.resolve(), list(PRIVATE)
    file = root / ".gitignore"
    present = file.read_text("utf-8", "replace").splitlines() if file.exists() else []
    for table in (root / Path(each).expanduser() for each in tables if each):
        # A link may be in the workspace, or the file that it leads to.
        for path in {table.parent.resolve() / table.name, table.resolve()}:
            is_covered = root / "data" in path.parents or f"*{path.suffix}" in present
            if root in path.parents and not is_covered:
                patterns.append(git_pattern(path.relative_to(root).as_posix()))
    ignore_in_git(root, dict.fromkeys(patterns))
