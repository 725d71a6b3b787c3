"""Find the guesses that could decide a verdict, in a file's columns or in Python's.

Each function takes plain columns, so it loads without pydantic.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.doubt import Doubt, Reading
from fair_ssl_pipeline.core.frequency import total
from fair_ssl_pipeline.data.rare import MIN_HOLDERS
from fair_ssl_pipeline.data.reader.arrays import count_distinct
from fair_ssl_pipeline.data.reader.inference import FEW_LEVELS, has_id_name
from fair_ssl_pipeline.data.reader.quantities import Readings
from fair_ssl_pipeline.data.spellings import lookalikes, name_words, normalize_value
from fair_ssl_pipeline.errors import DataWarning, Problem, Setting, init_flag
from fair_ssl_pipeline.sample import Sample, is_numeral

_UNDECIDED = re.compile(
    r"^(?:open|current|ongoing|active|tb[acd]|prefer not to say)$|\b(?:pending|undecided|awaiting"
    r"|withdr[ae]wn?|incomplete\w*|cancell?ed|wait ?list\w*|on hold|not yet|no decision"
    r"|not decided|undetermined|unresolved|processing"
    r"|(?:in|under) (?:progress|process|review|consideration))\b"
)
_REFUSAL = re.compile(r"0|no?|(?:reject|declin|deni|deny|refus|fail|default)\w*")
_TURNED_DOWN = re.compile(r"\b(?:reject|declin|deni|deny|refus|unsuccessful|turned down)")
_NEGATED = re.compile(r"\b(?:no[nt]?|out|fail\w*|ineligible|(?:un|dis)qualified)\b")
_CODE = re.compile(r"-1|-?9+|-?9+[6-8]")  # as surveys write "no answer"

# The last two are how NHANES and the American Community Survey name theirs.
_WEIGHT = re.compile(
    r"(?!body|birth|over|under)\w*weight(s|ing)?|ipw|expansion|\w*(wt|wgt|wght)|wt[a-z]{2,3}|p?wgtp"
)
_OF_A_SURVEY = {"survey", "sample", "sampling", "design", "svy", "ipw"}
_KIND_OF_WEIGHT = re.compile(
    r"surv|sampl|design|svy|ipw|final|base|person|house|hh|case|row|rec|obs|resp|pop|post|strat|rak"
    r"|calib|adj|anal|freq|prob|prop|panel|long|cross|norm|trim|interview|exam|.$|\d"
)
_OF_A_BODY = {"kg", "g", "lb", "lbs", "pounds", "grams", "body", "birth", "loss", "gain", "bwt"}
_COUNT = re.compile(
    r"(?:(?:n|no|nr|num|number|count|total)(?: of)? )?"
    r"(?:n|counts?|cnt|freq|frequency|headcount|people|persons|cases|applicants|applications"
    r"|candidates|patients|employees|records?|rows?|obs)(?: count| star)?"
    r"|(?:person|case|applicant|application|candidate|patient|employee|head) count"
)
_PERSON = re.compile(
    r"(?:person|subj|subject|patient|customer|client|applicant|candidate|employee|member|student"
    r"|respondent|participant|borrower|user|account|household|mrn|ssn|e ?mail|pid|uid|acct|cust)"
    r" ?(?:id|no|nr|nbr|num|number|code|ref|name|address)?"
    r"|(?:loan|application|case|claim|policy|record) ?(?:no|nr|nbr|number|ref)|full ?name"
)
_SERIAL = re.compile(r"[A-Za-z]{1,4}[-_]?\d{3,}|[0-9a-f-]{32,}")  # C0042, or a digest
_ROUNDED_ID = r"\d[.,]\d+E\+\d+"

_MOST_COLUMNS = 3  # of one kind, since each costs an audit and a survey may have 80 weights
_FIRST_ROWS = 2_000  # enough to show how a table is laid out
_MOST_KEYS = 20  # columns; nobody counts people by more
_PAIRED = 2 / 3  # of the rows of a table of counts; it may leave out its empty cells
_MIXED = 1 / 4  # of the changes of group that chance gives; one person's rows have only slips
_STANDARD_ERRORS = 3  # 2 would often be chance, among many groups
_BODY_SPREAD = 0.35  # standard deviation over mean; a survey's weights vary more
_HUNDREDS = 100  # whole numbers from here up stand naturally beside thousands


def value_readings(
    column: str, values: Sequence[str], as_value: str, as_blank: str
) -> tuple[Reading, Reading]:
    """Some cells of a column as values, and as blanks."""
    return (
        Reading(as_value, "known", tuple(values), column),
        Reading(as_blank, "unknown", tuple(values), column),
    )


def is_stated(warning: DataWarning, *listed: Mapping[str, Collection[str]]) -> bool:
    """Whether this is a doubt about values that the user has listed for their column."""
    if not isinstance(warning, Doubt) or (column := warning.taken.column) is None:
        return False
    keys = {normalize_value(value) for each in listed for value in each.get(column, ())}
    return keys.issuperset(map(normalize_value, warning.taken.values))


def undecided_values(
    column: str,
    values: Sequence[str],
    known: Collection[str] = (),
    *,
    are_classes: bool = False,
    are_decisions: bool = False,
) -> Iterator[Doubt]:
    """Among the unfavourable values, or the classes, those like "pending" or 99.

    No list has every such word. So where some of the values that `are_decisions` say "rejected",
    each word that says nothing of the kind is one.
    """
    keys = {value: normalize_value(value) for value in values}
    words = {value: " ".join(name_words(key)) for value, key in keys.items()}
    refusals = {value for value in values if _TURNED_DOWN.search(words[value])}
    names_refusals = are_decisions and bool(refusals)
    has_refusal = any(map(_REFUSAL.fullmatch, keys.values()))
    stated = set(map(normalize_value, known))
    suspects = [
        value
        for value, key in keys.items()
        if key not in stated
        and (
            _UNDECIDED.search(words[value])
            or (names_refusals and value not in refusals and not _NEGATED.search(words[value]))
            or (is_code(key, keys.values()) and not (are_classes and key == "-1"))
            # Beside "mild" and "severe", "none" is an answer.
            or (key == "none" and has_refusal)
        )
    ]
    if suspects and len(values) > 1:
        meaning = "it is a class of its own" if are_classes else "it is unfavourable"
        taken, other = value_readings(column, suspects, meaning, "it is not known yet")
        yield Doubt(
            "{column!r} has {undecided}.",
            code="undecided_value",
            taken=taken,
            other=other,
            is_safer=not are_classes and len(suspects) < len(values),
            column=column,
            undecided=suspects,
        )


def is_code(key: str, keys: Collection[str]) -> bool:
    """Whether a value is like -1 or 99, and no step of the scale that the others make."""
    if not _CODE.fullmatch(key):
        return False
    scale = [float(each) for each in keys if is_numeral(each) and not _CODE.fullmatch(each)]
    if key.startswith("-"):
        return min(scale, default=0) >= 0
    return max(scale, default=0) < int(key) - 1


def lookalike_outcomes(
    name: str, positive: list[str], negative: list[str], option: str = "positive"
) -> list[Doubt]:
    """Doubt an unfavourable value that may be a slip for one that `option` names."""
    apart = [sorted(pair, key=negative.__contains__) for pair in lookalikes([*positive, *negative])]
    return [
        Doubt(
            "In {column!r}, {good!r} is favourable and {bad!r} is not.",
            code="lookalike_outcomes",
            taken=Reading("they differ", "known", (bad,), name),
            other=Reading("they mean the same", option, (bad,)),
            advice=Problem(
                "If they mean the same, move {bad!r} to {setting}{init}.",
                bad=bad,
                setting=Setting("positive"),
                init=init_flag("another --positive"),
            ),
            column=name,
            good=good,
            bad=bad,
        )
        for good, bad in apart
        if good in positive and bad in negative
    ]


def unfavourable_values(
    name: str, positive: list[str], negative: list[str], known: Collection[str], option: str
) -> list[Doubt]:
    """The values that may be slips for those that `option` names, or else no decision at all."""
    slips = lookalike_outcomes(name, positive, negative, option)
    settled = [*known, *(each.values["bad"] for each in slips)]
    return [*slips, *undecided_values(name, negative, settled, are_decisions=option == "positive")]


def undecided_rows(
    column: str, blank: np.ndarray, sample: Sample, decided: np.ndarray
) -> Iterator[DataWarning]:
    """Rows with no decision or score, who may have been turned away for that.

    Blanks that fall on the groups alike are no doubt. As refusals they would lower every rate in
    proportion, so they hide no gap, and the verdict's assumption says the rest.
    """
    if not blank.any():
        return
    seen = "{column!r} is blank in {blank:,} of {rows:,} rows"
    values: dict[str, Any] = {
        "column": column,
        "blank": total(blank, sample.counts),
        "rows": total(np.ones_like(blank), sample.counts),
    }
    has_both_sides = (decided == 0).any() and (decided == 1).any()
    if has_both_sides and not _are_uneven(blank, sample):
        yield DataWarning(
            seen + ", about as often in each group. Their decision counts as not known.",
            code="undecided_rows",
            **values,
        )
        return
    yield Doubt(
        seen + (", more often in some groups." if has_both_sides else "."),
        code="undecided_rows",
        taken=Reading("their decision is not known", "undecided", ("unknown",)),
        other=Reading("they were not selected", "undecided", ("unfavourable",)),
        **values,
    )


def _are_uneven(blank: np.ndarray, sample: Sample) -> bool:
    """Whether some group's share of blanks differs beyond chance from that of all the groups."""
    people = np.ones(len(blank)) if sample.counts is None else sample.counts
    for column in sample.columns:
        membership = column.membership[:-1] * people
        sizes, blanks = membership.sum(axis=1), membership @ blank
        share = blanks.sum() / max(sizes.sum(), 1)
        variance = share * (1 - share) * sizes * (1 - sizes / max(sizes.sum(), 1))
        if ((blanks - share * sizes) ** 2 > _STANDARD_ERRORS**2 * variance).any():
            return True
    return False


def group_codes(
    column: str, cells: Mapping[str, int], groups: Collection[str], blanks: int
) -> Iterator[Doubt]:
    """A value such as NA or -1, which may name a group or stand for none.

    `cells` counts the values as they were written. `groups` and `blanks` are what was read.
    """
    keys = set(map(normalize_value, groups))
    # Beside "EU" and "AS", "NA" is one more abbreviation.
    are_initials = all(re.fullmatch("[A-Z]{2}", group) for group in groups)
    sizes = pd.Series(cells, dtype=int).groupby(normalize_value).sum()
    for key, rows in sizes.items():
        if key != "na" and not (is_code(key, keys) and len(keys - {key}) > 1):
            continue
        if key not in keys and blanks == rows and not (key == "na" and are_initials):
            continue  # It is the column's only way to write a blank.
        value = next(cell for cell in cells if normalize_value(cell) == key)
        as_group, as_blank = value_readings(column, [value], "it is a group", "it is a blank")
        yield Doubt(
            "{column!r} is {value!r} in {rows:,} rows.",
            code="group_or_blank",
            taken=as_group if key in keys else as_blank,
            other=as_blank if key in keys else as_group,
            is_safer=key not in keys,  # A group is judged, where a blank could hide a gap.
            column=column,
            value=value,
            rows=rows,
        )


def thousands(readings: Readings, mark: str) -> Iterator[Doubt]:
    """Cells such as 1.200 among whole numbers, which were read with this decimal `mark`."""
    if readings.proofs or (unclear := readings.ambiguous).empty:
        return
    whole, row = readings.under[mark].drop(unclear.index).dropna(), unclear.index[0]
    is_decimal = mark in unclear[row]
    if whole.empty or (not is_decimal and whole.abs().max() >= _HUNDREDS):
        return
    meanings = ["it has three decimals", "it is in the thousands"][:: 1 if is_decimal else -1]
    yield Doubt(
        "{column!r} has {cell!r} in row {row:,}, among whole numbers.",
        stored="{column!r} has a point or a comma in row {row:,}, among whole numbers.",
        code="decimal_or_thousands",
        taken=Reading(meanings[0], "decimal", (mark,)),
        other=Reading(meanings[1], "decimal", (".,".replace(mark, ""),)),
        column=unclear.name,
        cell=unclear[row],
        row=row,
    )


def hidden_rows(hidden: int, rows: int) -> Iterator[Doubt]:
    """Rows that a workbook's filter or its user has hidden."""
    if hidden:
        yield Doubt(
            "{hidden:,} of the sheet's {rows:,} rows are hidden, as a filter leaves them.",
            code="hidden_rows",
            taken=Reading("all rows are meant", "rows", ("all",)),
            other=Reading("only the rows on screen are meant", "rows", ("shown",)),
            hidden=hidden,
            rows=rows,
        )


def _unnamed_role(
    seen: str,
    column: str,
    role: str,
    meaning: str,
    *,
    is_likely: bool,
    is_usable: bool = True,
    **values: Any,
) -> Doubt:
    """A column that nobody gave a role, and that looks as if it had one."""
    return Doubt(
        seen,
        code=f"likely_{'person' if role == 'split_by' else role}",
        taken=Reading("each row counts once", "drop", (column,)),
        other=Reading(meaning, role, (column,)),
        is_safer=is_likely and is_usable,
        is_likely=is_likely,
        column=column,
        **values,
    )


def likely_weights(numbers: pd.DataFrame) -> list[Doubt]:
    """Columns that are named as survey weights are."""
    words = {name: name_words(name) for name in numbers}
    has_height = any({"height", "ht", "bmi"}.intersection(each) for each in words.values())

    def is_weight(name: str) -> bool:
        own = words[name]
        if not any(map(_WEIGHT.fullmatch, own)) or _OF_A_BODY.intersection(own):
            return False
        if own[-1] == "weight" and own[1:] and not _KIND_OF_WEIGHT.match(own[-2]):
            return False  # It is a thing's, such as backpack_weight.
        sizes = numbers[name]
        if own in (["weight"], ["wt"]) and (has_height or _varies_as_bodies_do(sizes)):
            return False
        return bool(sizes.count() and 0 <= sizes.min() < sizes.max())

    return [
        _unnamed_role(
            "{column!r} is named like a weight.",
            name,
            "weight",
            "it says how much each row counts",
            # Any other may be a body's, and would then bend every figure.
            is_likely=bool(_OF_A_SURVEY.intersection(words[name])),
            is_usable=not numbers[name].hasnans,
        )
        for name in islice(filter(is_weight, numbers), _MOST_COLUMNS)
    ]


def _varies_as_bodies_do(sizes: pd.Series) -> bool:
    """Weights that are scaled to a mean of 1 may vary as little, and are no body's."""
    return sizes.nunique() > FEW_LEVELS and sizes.mean() > max(2, sizes.std() / _BODY_SPREAD)


def likely_counts(
    numbers: pd.DataFrame, others: pd.DataFrame, decisions: pd.Series, role: str
) -> list[Doubt]:
    """Columns that count people, by their name or by the table's layout.

    `others` has every column but the decisions or scores. `role` is the option that takes a count.
    """
    by_layout = _cell_sizes(numbers, others, decisions)

    def is_count(name: str) -> bool:
        if name not in by_layout and not _COUNT.fullmatch(" ".join(name_words(name))):
            return False
        sizes = numbers[name].to_numpy(float, na_value=np.nan)
        whole = sizes[sizes % 1 == 0]  # A published table withholds its smallest counts.
        return bool(len(whole) >= _PAIRED * len(sizes) and whole.min() >= 0 and whole.max() > 1)

    return [
        _unnamed_role(
            "{column!r} looks like a count of people.",
            name,
            role,
            "each row stands for so many people",
            is_likely=name in by_layout,
            is_usable=not numbers[name].hasnans,
        )
        for name in islice(filter(is_count, numbers), _MOST_COLUMNS)
    ]


def _cell_sizes(numbers: pd.DataFrame, others: pd.DataFrame, decisions: pd.Series) -> list[str]:
    """The columns without which the table has one row for each decision in each cell."""
    if numbers.empty or others.shape[1] > _MOST_KEYS:
        return []

    # In a table that is sorted by its decisions, the first rows show only one of each cell's.
    rows = _FIRST_ROWS if decisions.head(_FIRST_ROWS).nunique() > 1 else None

    def hashed(column: pd.Series, at: int) -> np.ndarray:
        codes = pd.factorize(column.array[:rows])[0] + 1
        return pd.util.hash_array(codes * (_MOST_KEYS + 1) + at)

    keys = {name: hashed(column, at) for at, (name, column) in enumerate(others.items())}
    decided = hashed(decisions, _MOST_KEYS)
    if pd.Index(decided).duplicated(keep=False).mean() < _PAIRED:
        return []  # Scores that seldom repeat are each one person's.
    # A column whose every value differs, as row numbers do, defines no cell.
    keys = {name: key for name, key in keys.items() if len(pd.unique(key)) < len(key)}
    every = sum(keys.values(), np.zeros_like(decided))

    def is_size(name: str) -> bool:
        cells = pd.Index(every - keys[name] if name in keys else every)
        return (cells + decided).is_unique and cells.duplicated(keep=False).mean() >= _PAIRED

    return list(filter(is_size, numbers))


def may_name_people(column: pd.Series) -> bool:
    """Whether a column's name, or the look of its first cell, is that of an id."""
    if has_id_name(str(column.name)) or _has_person_name(column):
        return True
    return isinstance(first := column.array[0], str) and bool(_SERIAL.fullmatch(first))


def _has_person_name(column: pd.Series) -> bool:
    return bool(_PERSON.fullmatch(" ".join(name_words(column.name))))


def likely_people(columns: Iterable[pd.Series], groups: pd.DataFrame) -> list[Doubt]:
    """Among the columns that `may_name_people`, those that repeat as a person's id would."""
    found = []
    for ids in columns:
        if not (seen := repeats(ids)) or seen.values["different"] < MIN_HOLDERS:
            continue
        # One sign alone would take a branch, a school subject or a race's code for a person.
        is_many = seen.values["different"] > FEW_LEVELS
        if is_many + _has_person_name(ids) + _keeps_groups(ids, groups) >= 2:
            name, meaning = str(ids.name), "it names a person"
            found.append(
                _unnamed_role("{reason}", name, "split_by", meaning, is_likely=True, reason=seen)
            )
    return found[:_MOST_COLUMNS]


def shared_ids(ids: pd.Series, groups: pd.DataFrame, seen: Problem) -> Iterator[Doubt]:
    """The named id `repeats` in rows that may be different people's, as a rounded one does."""
    is_rounded = ids.head(_FIRST_ROWS).str.fullmatch(_ROUNDED_ID, case=False).any()
    if is_rounded or not _keeps_groups(ids, groups):
        name = str(ids.name)
        yield Doubt(
            "{reason} "
            + ("A spreadsheet has rounded it." if is_rounded else "Their groups differ."),
            code="shared_ids",
            taken=Reading("rows with the same id are one person's", "split_by", (name,)),
            other=Reading("they are different people's", "drop", (name,)),
            column=name,
            reason=seen,
        )


def repeats(ids: pd.Series) -> Problem | None:
    """Say how often an id repeats, if it does."""
    different, rows = count_distinct(ids) if ids.dtype == "str" else ids.nunique(), ids.count()
    if different == rows:
        return None
    return Problem(
        "{column!r} repeats: {different:,} different values in {rows:,} rows.",
        column=ids.name,
        different=different,
        rows=rows,
    )


def _keeps_groups(ids: pd.Series, groups: pd.DataFrame) -> bool:
    """Whether the rows of one id agree in some sensitive column, or nothing speaks against it."""
    people = pd.factorize(ids)[0]
    for _, column in groups.items():
        codes = pd.factorize(column)[0]
        known = np.flatnonzero((codes >= 0) & (people >= 0))
        known = known[np.argsort(people[known], kind="stable")]
        changes = np.diff(codes[known])[np.diff(people[known]) == 0] != 0
        by_chance = 1 - ((np.bincount(codes[known]) / max(len(known), 1)) ** 2).sum()
        if changes.sum() <= _MIXED * by_chance * len(changes):
            return True
    return not groups.shape[1]
