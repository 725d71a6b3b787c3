"""An ask finds its own person in the next export, or nobody."""

import numpy as np
import pandas as pd
import pytest

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.lifecycle.labeling.ledger import Ask
from fair_ssl_pipeline.lifecycle.labeling.linkage import MISSING, RowLinker

ROWS, ASKED = 1500, np.arange(7, 1500, 15)
RICH, COARSE = ["income", "debt", "years", "job"], ["years", "job"]


def people(seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "person": np.arange(ROWS) + seed * ROWS,
            "income": rng.integers(20_000, 90_000, ROWS),
            "debt": rng.random(ROWS).round(3),
            "years": rng.integers(8, size=ROWS),
            "job": rng.integers(2, size=ROWS),
        }
    ).sort_values(["years", "job"], ignore_index=True)


def links(features, *exports):
    """How many asks find their own person, and how many another. The id is the row's number."""
    roles = {"target": "y", "positive": "yes", "sensitive": "sex", "id": "id"}
    description = TableDescription.parse(roles | {"features": dict.fromkeys(features, "number")})
    asks = [Ask(id=str(row + 1)) for row in ASKED]
    for export in (people(), *exports, exports[-1]):  # A second run must not change its mind.
        table = export.reset_index(drop=True)
        places = RowLinker(table.assign(id=(table.index + 1).astype(str)), description).find(asks)
    is_own = table.person.to_numpy()[places] == people().person.to_numpy()[ASKED]
    return (is_own & (places != MISSING)).sum(), (~is_own & (places != MISSING)).sum()


def updated(table, columns, rows=slice(None)):
    table = table.astype(float)
    table.loc[rows, columns] += 1
    return table


def reused(rows):
    table = people()
    table.loc[rows] = people(1).sample(frac=1, random_state=0, ignore_index=True).loc[rows]
    return table


SHUFFLED = people().sample(frac=1, random_state=0)
EXPORTS = {
    "one cell of one person": ([updated(people(), ["income"], ASKED[:1])], 100),
    "two cells of a few": ([updated(people(), ["income", "years"], ASKED[:5])], 100),
    "a column": ([updated(people(), ["income"])], 100),
    "all but one column": ([updated(people(), RICH[:3])], 100),
    "each column in turn": ([updated(people(), RICH[:size]) for size in (1, 2, 3, 4)], 100),
    "sorted anew": ([SHUFFLED], 100),
    "a row deleted, so that neighbours take the ids": ([people().drop(750)], 100),
    "that, and a column": ([updated(people().drop(750), ["income"])], 90),
    "that, and a column whose values recur": ([updated(people().drop(750), ["years"])], 100),
    "renumbered and then updated": ([SHUFFLED, updated(SHUFFLED, ["income", "debt"])], 100),
    "half gone": ([SHUFFLED[:750]], SHUFFLED.index[:750].isin(ASKED).sum()),
    "one id reused": ([reused(ASKED[:1])], 99),
    "some reused and all updated": ([updated(reused(ASKED[:10]), ["income"])], 90),
    "all reused": ([reused(slice(None))], 0),
    "reused, and one updated later": (
        [reused(ASKED[1:]), updated(reused(ASKED[1:]), ["income"], ASKED[:1])],
        1,
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_ask_finds_its_own_person_or_nobody(name):
    exports, least = EXPORTS[name]
    own, other = links(RICH, *exports)
    assert own >= least and other == 0


def test_where_many_people_look_alike_a_renumbering_withholds_every_answer():
    assert links(COARSE, SHUFFLED) == (0, 0)
    assert links(COARSE, SHUFFLED, people()) == (100, 0)
    assert links(COARSE, updated(people(), ["years"])) == (100, 0)


def test_an_answer_does_not_pass_to_the_twin_of_a_person_who_left():
    roles = {"target": "y", "positive": "yes", "sensitive": "sex", "id": "id"}
    description = TableDescription.parse(roles | {"features": {"income": "number"}})
    table = pd.DataFrame({"id": np.arange(1, 101).astype(str), "income": [1, *range(1, 100)]})
    asks = [Ask(id="1")]
    assert RowLinker(table, description).find(asks).tolist() == [0]
    assert RowLinker(table[1:], description).find(asks).tolist() == [MISSING]
