"""The built-in tables: a generated loan book, and the benchmark sets of the two papers.

Each has the form of an ingested table. The labels of a benchmark's outcome and group sort into
the papers' 0 and 1, which is what the biased protocol's "y = s" refers to.
"""

import hashlib
import io
import logging
import os
import urllib.request
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

import numpy as np
import pandas as pd

from fair_ssl_pipeline.errors import InputError, require_choice
from fair_ssl_pipeline.files import atomic_path

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 20

ID = "id"
# Enough test rows with a group to measure a gap to within about 0.03.
LOANS_ROWS = 50_000

_UCI = "https://archive.ics.uci.edu/static/public"
_ADULT_COLUMNS = (
    *("age", "workclass", "fnlwgt", "education", "education_num", "marital_status"),
    *("occupation", "relationship", "race", "sex", "capital_gain", "capital_loss"),
    *("hours_per_week", "native_country", "income"),
)


@dataclass(frozen=True)
class PublicFile:
    """A published file. `members` is the way to it through nested zip archives."""

    name: str
    url: str
    sha256: str
    members: tuple[str, ...] = ()


def data_folder(root: Path = Path()) -> Path:
    """The folder that holds the public files."""
    return Path(os.environ.get("FAIR_SSL_DATA_DIR") or root / "data" / "01_raw")


def fetch(file: PublicFile, folder: Path) -> Path:
    """Return the file's path. One that is already in the folder is taken as it is."""
    path = folder / file.name
    if path.exists():
        return path
    by_hand = (
        f"Get {file.name!r} from {file.url} and put it in {folder.absolute()}, "
        "or set FAIR_SSL_DATA_DIR to a folder that holds it."
    )
    logger.info("Downloading %s", file.url)
    try:
        with urllib.request.urlopen(file.url, timeout=TIMEOUT_SECONDS) as response:
            content = response.read()
    except (OSError, HTTPException) as error:
        raise InputError(
            f"The download failed ({error}). {by_hand}", code="download_failed"
        ) from error
    try:
        for member in file.members:
            content = zipfile.ZipFile(io.BytesIO(content)).read(member)
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError) as error:
        raise InputError(
            f"The download is damaged ({error}). {by_hand}", code="damaged_download"
        ) from error
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise InputError(
            f"The download is damaged (its checksum is wrong). {by_hand}", code="damaged_download"
        )
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)
    return path


_ADULT = tuple(
    PublicFile(name, f"{_UCI}/2/adult.zip", sha256, (name,))
    for name, sha256 in [
        ("adult.data", "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d"),
        ("adult.test", "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05"),
    ]
)


_BANK = PublicFile(
    "bank-additional-full.csv",
    f"{_UCI}/222/bank+marketing.zip",
    "74adfc578bf77a7ff4bb1ba4a9f8709d9e3c6907342959c2c8416847e0afb4d8",
    ("bank-additional.zip", "bank-additional/bank-additional-full.csv"),
)


_CARD = PublicFile(
    "default of credit card clients.xls",
    f"{_UCI}/350/default+of+credit+card+clients.zip",
    "30c6be3abd8dcfd3e6096c828bad8c2f011238620f5369220bd60cfc82700933",
    ("default of credit card clients.xls",),
)


_COMPAS = PublicFile(
    "compas-scores-two-years.csv",
    "https://raw.githubusercontent.com/propublica/compas-analysis/"
    "bafff5da3f2e45eca6c2d5055faad269defd135a/compas-scores-two-years.csv",
    "c451db85908b2f7fef1d83203bedf6b71ecda0d5af468d82ae62178f91d0cc7d",
)


def _yes_no(condition: np.ndarray | pd.Series) -> np.ndarray:
    return np.where(condition, "yes", "no")


def loans(
    seed: int = 0, rows: int = LOANS_ROWS, *, groups: float = 0.4, outcomes: float = 0.05
) -> pd.DataFrame:
    """Loan applications, with these shares of the groups and the outcomes known.

    Income, sector and contract stand in for sex, so dropping that column does not close the gap.
    """
    rng = np.random.default_rng(20_000 + seed)
    male = rng.random(rows) < 0.55
    earning = rng.normal(0.9 * male - 0.5, 0.9)
    debt = rng.beta(2, 5, rows)
    years = rng.gamma(2, 3, rows)
    late = rng.poisson(0.6, rows)
    part_time = rng.random(rows) < np.where(male, 0.1, 0.4)
    housing = rng.choice(["rents", "mortgage", "owns"], rows, p=[0.45, 0.35, 0.2])
    sectors = np.array(["care", "education", "retail", "finance", "industry", "construction"])
    sector = sectors[rng.binomial(5, np.where(male, 0.62, 0.36))]
    log_odds = 1.4 + 1.1 * earning - 6 * (debt - 0.28) + 0.14 * (years - 6) - 1.1 * late
    log_odds += 0.8 * (housing == "owns") - 0.5 * part_time
    table = pd.DataFrame(
        {
            "income": np.round(38_000 * np.exp(0.35 * earning), -2),
            "debt_ratio": debt.round(3),
            "years_employed": years.round(1),
            "late_payments": late,
            "contract": np.where(part_time, "part time", "full time"),
            "sector": sector,
            "housing": housing,
            "purpose": rng.choice(["car", "home", "study", "other"], rows),
            "sex": np.where(male, "male", "female"),
            "outcome": np.where(rng.logistic(size=rows) < log_odds, "repaid", "defaulted"),
        }
    )
    known = {"years_employed": 0.95, "housing": 0.97, "sex": groups, "outcome": outcomes}
    for column, share in known.items():
        table[column] = table[column].where(rng.random(rows) < share)
    return table


def _synthetic(seed: int, rows: int) -> pd.DataFrame:
    """Section 5.1 of the FairSwiRL paper. X0 is unobserved; PD+RF recovers it as S′ − S."""
    rng = np.random.default_rng(10_000 + seed)
    table = pd.DataFrame(rng.uniform(-1, 1, (rows, 4)), columns=["X0", "X1", "X2", "X3"])
    group = rng.integers(0, 2, rows)
    table["S_prime"] = group + table.pop("X0")
    outcome = table["X1"] + table["S_prime"] + rng.normal(0, 0.5, rows) > 0.5
    return table.assign(S=_yes_no(group == 1), Y=_yes_no(outcome))


def _adult(*paths: Path) -> pd.DataFrame:
    parts = [
        pd.read_csv(path, names=_ADULT_COLUMNS, skipinitialspace=True, comment="|")
        for path in paths
    ]
    table = pd.concat(parts).replace("?", "unknown")
    return table.assign(income=table["income"].str.rstrip("."))


def _adult_cgl(*paths: Path) -> pd.DataFrame:
    table = _adult(*paths)
    table = table[~table.eq("unknown").any(axis=1)].drop(columns="fnlwgt")
    return table.assign(race=np.where(table["race"] == "White", "White", "other"))


def _bank(path: Path) -> pd.DataFrame:
    raw = pd.read_csv(path, sep=";")
    table = raw.drop(columns="poutcome").rename(columns={"y": "subscribed"})
    return table.assign(previous_success=_yes_no(raw["poutcome"] == "success"))


def _card(path: Path) -> pd.DataFrame:
    raw, outcome = pd.read_excel(path, header=1), "default payment next month"
    return raw.drop(columns=["ID", "EDUCATION", outcome]).assign(
        SEX=raw["SEX"] == 1,
        MARRIAGE=raw["MARRIAGE"] == 1,
        high_school_or_more=_yes_no(raw["EDUCATION"].isin([1, 2, 3])),
        defaulted=_yes_no(raw[outcome] == 1),
    )


def _compas(path: Path) -> pd.DataFrame:
    dates = ["c_offense_date", "c_arrest_date"]
    raw = pd.read_csv(path, parse_dates=[*dates, "c_jail_in", "c_jail_out"])
    raw = raw[
        raw["days_b_screening_arrest"].between(-30, 30)
        & (raw["is_recid"] != -1)
        & (raw["c_charge_degree"] != "O")
    ]
    counts = ["juv_fel_count", "juv_misd_count", "juv_other_count", "priors_count"]
    table = raw[["sex", "age", "c_charge_degree", *counts, "days_b_screening_arrest"]].copy()
    table["days_in_jail"] = (raw["c_jail_out"] - raw["c_jail_in"]).dt.days
    for name in dates:
        table[f"{name}_year"] = raw[name].dt.year
        table[f"{name}_month"] = raw[name].dt.month
        table[f"{name}_blank"] = raw[name].isna()
    return table.assign(
        african_american=_yes_no(raw["race"] == "African-American"),
        reoffended=_yes_no(raw["two_year_recid"] == 1),
    )


@dataclass(frozen=True)
class BuiltIn:
    """How to make a table, from its files or else from a seed, and the roles of its columns."""

    make: Callable[..., pd.DataFrame]
    files: tuple[PublicFile, ...]
    rows: int
    target: str
    favourable: str
    unfavourable: str
    sensitive: str

    def features(self, table: pd.DataFrame) -> list[str]:
        """The columns that a model may see."""
        roles = (ID, self.target, self.sensitive)
        return [column for column in table if column not in roles]


BUILT_IN = {
    "loans": BuiltIn(loans, (), LOANS_ROWS, "outcome", "repaid", "defaulted", "sex"),
    "synthetic": BuiltIn(_synthetic, (), 30_000, "Y", "yes", "no", "S"),
    "adult": BuiltIn(_adult, _ADULT, 48_842, "income", ">50K", "<=50K", "sex"),
    "bank": BuiltIn(_bank, (_BANK,), 41_188, "subscribed", "yes", "no", "previous_success"),
    "card": BuiltIn(_card, (_CARD,), 30_000, "defaulted", "no", "yes", "high_school_or_more"),
    "compas": BuiltIn(_compas, (_COMPAS,), 6_172, "reoffended", "no", "yes", "african_american"),
    "adult_cgl": BuiltIn(_adult_cgl, _ADULT, 45_222, "income", ">50K", "<=50K", "sex"),
}


def load_dataset(name: str, folder: Path, seed: int = 0, rows: int | None = None) -> pd.DataFrame:
    """Return a built-in table. `seed` and `rows` shape the generated ones."""
    require_choice("dataset.name", name, BUILT_IN)
    recipe = BUILT_IN[name]
    if not recipe.files:
        table = recipe.make(seed, rows or recipe.rows)
    elif rows is not None:
        raise InputError(
            f"dataset.rows sizes a generated table, and {name!r} is not one.",
            code="rows_of_public_table",
        )
    else:
        paths = [fetch(file, folder) for file in recipe.files]
        try:
            table = recipe.make(*paths)
            if table.empty:
                raise ValueError("it has no rows")
        except Exception as error:  # each reader has errors of its own for a damaged file
            raise InputError(
                f"{' or '.join(map(str, paths))} is not the published file ({error}). "
                "Delete it, and the next run downloads it again.",
                code="damaged_file",
            ) from error
        if len(table) != recipe.rows:
            logger.warning(
                f"Warning: the files in {folder} give {len(table):,} rows of {name}, and the "
                f"published ones {recipe.rows:,}. The figures will not match the benchmarks."
            )
    numbers = table.select_dtypes(["number", "bool"]).columns
    table = table.reset_index(drop=True).astype(dict.fromkeys(numbers, "float64"))
    table.insert(0, ID, (table.index + 1).astype("str"))
    return table
