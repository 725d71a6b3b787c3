"""How often `predict` refuses an ordinary file, and how often it catches a broken one.

python benchmarks/mismatch.py [--seed N] [--draws N]

Half of each built-in table makes the profile, and files are drawn from the other half. A broken
file has one fault, in a column picked at random among those that the fault would change.
"""

import argparse
from collections import defaultdict

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data import drift
from fair_ssl_pipeline.data.built_in import BUILT_IN, data_folder, load_dataset

TABLES = ("loans", "adult", "bank", "card", "compas")
SIZES = (20, 100, 1000)


def features(name):
    table = load_dataset(name, data_folder())
    table = table[BUILT_IN[name].features(table)]
    return table.astype(dict.fromkeys(table.select_dtypes(["number", "bool"]), float))


def stored(table):
    """Each feature's entry in today's profile, and in one that release 1 would have stored."""
    profile = drift.profile(table, table[[]], pd.Series(0, table.index, name="y"))
    today = {each["name"]: each for each in profile["columns"] if each["role"] == "feature"}
    old = {name: {k: v for k, v in each.items() if k != "scale"} for name, each in today.items()}
    return {"today": today, "release 1": old}


def subgroup(pool, rng):
    """One value of a category that 5% have, or the top or bottom tenth of a number."""
    column = pool[rng.choice(pool.columns)]
    if column.dtype.kind == "f":
        rank = column.rank(pct=True, method="first")
        return pool[rank > 0.9 if rng.random() < 0.5 else rank <= 0.1]
    shares = column.value_counts(normalize=True)
    return pool[column == rng.choice(shares.index[shares >= min(0.05, shares.max())])]


def ordinary(pool, rows, rng):
    def draw(source, weights=None):
        return source.sample(rows, replace=True, weights=weights, random_state=rng)

    numbers = pool.select_dtypes("number")
    tilt = np.exp(3 * numbers[rng.choice(numbers.columns)].rank(pct=True).fillna(0.5))
    amounts = [name for name in numbers if numbers[name].nunique() > 200]
    yield "the same population", draw(pool)
    yield "a shifted population", draw(pool, tilt)
    yield "a subgroup", draw(subgroup(pool, rng))
    yield "amounts up by 30%", (file := draw(pool)).assign(**{n: file[n] * 1.3 for n in amounts})
    yield "20% more blanks", (file := draw(pool)).mask(rng.random(file.shape) < 0.2)


def broken(pool, rows, rng):
    file = pool.sample(rows, random_state=rng)
    numbers = pool.select_dtypes("number")
    measures = [name for name in numbers if numbers[name].nunique() > 20]
    for fault, factor in {"× 100": 100, "÷ 1,000": 0.001, "× 12": 12, "× 2.2": 2.2}.items():
        name = rng.choice(measures)
        yield fault, file.assign(**{name: file[name] * factor})
    name = rng.choice(pool.columns)
    yield "emptied", file.assign(**{name: np.nan})
    name = rng.choice(measures)
    yield "set to zero", file.assign(**{name: 0.0})
    a, b = rng.choice(measures, 2, replace=False)
    yield "two headers swapped", file.rename(columns={a: b, b: a})
    if len(categories := pool.columns.difference(numbers.columns)):
        name = rng.choice(categories)
        yield "a category recoded", file.assign(**{name: "code " + file[name].astype("str")})


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=20)
    options = parser.parse_args()
    rng, refused = np.random.default_rng(options.seed), defaultdict(list)

    def record(kind, rows, profiles, file):
        for age, profile in profiles.items():
            if age == "today" or rows == SIZES[-1]:
                refused[kind, f"{rows:,} rows, {age}"].append(
                    bool(drift.export_faults(profile, file))
                )

    for name in TABLES:
        table = features(name)
        is_past = rng.random(len(table)) < 0.5
        pool, profiles = table[~is_past], stored(table[is_past])
        for rows in np.repeat(SIZES, options.draws):
            for kind, file in ordinary(pool, rows, rng):
                record(kind, rows, profiles, file)
            for kind, file in broken(pool, rows, rng):
                record(kind, rows, profiles, file)

    # Bank's rows are in order of time, across the crash of 2008, with the month and interest rates.
    bank = features("bank")
    for end in rng.integers(len(bank) // 5, len(bank) - SIZES[-1], options.draws):
        profiles = stored(bank[:end])
        for rows in SIZES:
            record("Bank's next rows in time", rows, profiles, bank[end : end + rows])

    shares = pd.Series({key: np.mean(each) for key, each in refused.items()}).unstack(sort=False)
    print(f"Share refused, of {options.draws} files for each table:")
    print(shares.map("{:.0%}".format).to_string())


if __name__ == "__main__":
    main()
