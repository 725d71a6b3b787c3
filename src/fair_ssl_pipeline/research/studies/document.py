"""A study's report, and the folder that holds it: report.md, its figures and cells.csv."""

import base64
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from fair_ssl_pipeline.data.writing import write_csv
from fair_ssl_pipeline.files import is_as_written, output_path

if TYPE_CHECKING:  # The catalog imports this module for every command.
    from matplotlib.figure import Figure

# How tables and figures spell the keys of a sweep.
_METHODS = {"mfd": "MFD", "fairhsic": "FairHSIC"}
VARIANTS = {
    "cgl": "CGL",
    "gini": "Gini weights",
    "gini_fairness": "Gini, fairness term only",
    "co_teaching": "Co-teaching",
    "both": "Gini and co-teaching",
    "pseudo": "Pseudo labels",
    "random": "Random labels",
    "known_only": "Known rows only",
}
_TITLES = {
    "fairswirl": "FairSwiRL",
    "fairswirl_rf": "FairSwiRL + RF",
    "fairswirl_paper": "FairSwiRL, authors' recipe",
    "fairswirl_no_unlabeled": "FairSwiRL, labeled rows only",
    "fairswirl_tuned": "FairSwiRL + tuned RF",
    "fair_classifier": "FairClassifier",
    "fesf": "FESF",
    "fairssl": "FairSSL",
    "vfae": "VFAE",
    "forest": "Random forest",
    "debiased_forest": "PD+RF",
    "plain_network": "Plain network",
    **_METHODS,
    **{
        f"{variant}_{method}": f"{first} + {second}"
        for variant, first in VARIANTS.items()
        for method, second in _METHODS.items()
    },
    **{key: key.upper() for key in ("rf", "knn", "lr", "svc", "nn", "mcc", "sad", "compas")},
    **{key: key.capitalize() for key in ("synthetic", "adult", "bank", "card", "accuracy")},
    **{key: key.capitalize() for key in ("model", "labels", "head", "epochs", "gap", "method")},
    "dataset": "Data",
    "problem": "Problem",
    "adult_cgl": "Adult",
    "dis_mcc": "DisMCC",
    "edis_mcc": "eDisMCC",
    "mcc_s": "MCC_s",
    "deo_max": "DEO max",
    "balanced_accuracy": "Balanced accuracy",
    "group_accuracy": "Group accuracy",
    "selection_rate": "Selection rate",
    "label_share": "Share of the labels",
    "group_share": "Share of the groups",
    "labeled_rows": "Labeled rows",
    "grouped_rows": "Rows with a group",
}


def title(key: object) -> str:
    """A known key's name, a number in short, and anything else as it is."""
    if isinstance(key, int | float) and not isinstance(key, bool):
        return f"{key:,}" if isinstance(key, int) else f"{key:g}"
    return _TITLES.get(str(key), str(key))


# Tables by their headings, and figures by the stems of their files.
Parts = dict[str, "pd.DataFrame | Figure"]
_IMAGE = re.compile(r"^!\[\]\((\w+\.png)\)$", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class StudyReport:
    """What one run of a study found."""

    name: str
    summary: str
    cells: pd.DataFrame
    parts: Parts

    def save(self, folder: Path) -> None:
        """Replace the folder's earlier report."""
        from fair_ssl_pipeline.report import png

        blocks, written = [f"# {_escaped(self.name)}", _escaped(self.summary)], set()
        for key, part in self.parts.items():
            if not isinstance(part, pd.DataFrame):
                written.add(file := folder / f"{key}.png")
                with output_path(file) as scratch:
                    png.save(part, scratch)
                blocks.append(f"![]({file.name})")
            else:
                blocks += [f"## {_escaped(key)}", markdown(part)]
        with output_path(folder / "cells.csv") as scratch:
            write_csv(self.cells, scratch)
        with output_path(folder / "report.md") as scratch:
            scratch.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
        for file in set(folder.glob("*.png")) - written:
            if is_as_written(file):
                file.unlink()


@dataclass(frozen=True)
class SavedReport:
    """A report on disk. A notebook shows it whole."""

    folder: Path

    @property
    def cells(self) -> pd.DataFrame:
        """One row for each place in the grid."""
        return pd.read_csv(self.folder / "cells.csv", converters={"problem": str, "cell": str})

    def _repr_markdown_(self) -> str:
        def embedded(image: re.Match[str]) -> str:
            content = base64.b64encode((self.folder / image[1]).read_bytes()).decode()
            return f"![](data:image/png;base64,{content})"

        return _IMAGE.sub(embedded, (self.folder / "report.md").read_text(encoding="utf-8"))


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """The table as text, with names in place of keys."""
    return table.astype(object).map(title).rename(columns=title)


def markdown(table: pd.DataFrame) -> str:
    """A pipe table in which a user's text stays text."""
    shown = readable(table)
    lines = [map(_escaped, row) for row in [shown.columns, *shown.to_numpy()]]
    rows = [f"| {' | '.join(line)} |" for line in lines]
    return "\n".join([rows[0], "|---" * shown.shape[1] + "|", *rows[1:]])


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]|<>&$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))
