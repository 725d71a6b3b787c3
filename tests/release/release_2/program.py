"""A program written against release 2's docs. It never changes.

`answers` returns plain data, so that one release's can be compared with another's.
"""

import numpy as np
import pandas as pd

import fair_ssl_pipeline as fair
from fair_ssl_pipeline.methods.reference import Forest

SMALL = {"epochs": 20, "hidden": (8,), "learning_rate": 0.02, "device": "cpu", "random_state": 0}
GRADES = ["low", "mid", "high"]
FEATURES = ["skill", "proxy", "town", "since", "owner"]


def table(rows=900, seed=0):
    rng = np.random.default_rng(seed)
    sex, skill = rng.choice(["female", "male"], rows), rng.normal(size=rows)
    proxy = rng.normal(1.5 * (sex == "male"))
    merit = skill + 0.3 * proxy + rng.normal(0, 0.4, rows)
    columns = {
        "skill": skill,
        "proxy": proxy,
        "town": rng.choice(["Aden", "Bern", None], rows),
        "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
        "owner": rng.random(rows) < 0.4,
        "sex": sex,
        "age": rng.choice(["young", "old"], rows),
        "good": np.where(merit > 0, "yes", "no"),
        "grade": np.array(GRADES)[np.digitize(merit, [-0.3, 0.7])],
        "weight": rng.uniform(0.5, 2, rows),
        "old_score": skill + rng.normal(0, 0.5, rows),
        "p_male": 1 / (1 + np.exp(1.1 - 1.5 * proxy)),
    }
    return pd.DataFrame(columns)


def fitted():
    """Every estimator by name, with each kind of rule and of outcome model."""
    rows, seeded = table(), {"pos_label": "yes", "random_state": 0}
    X, s, y = rows[FEATURES], rows.sex, rows.good.where(rows.index < 300)
    some, approved = s.where(s.index % 2 == 0), rows.good.where(rows.old_score > 0)
    shares = pd.DataFrame({"female": 1 - rows.p_male, "male": rows.p_male})
    card, classifier = fair.FairScorecard, fair.FairClassifier
    models = {
        "FairScorecard": card(monotone={"skill": 1}, **seeded).fit(X, y, some),
        "FairScorecard-older": card(**seeded).fit(X, approved, s, incumbent=rows.old_score),
        "FairScorecard-recall": card(min_recall=0.8, **seeded).fit(X, y, s, rows.weight),
        "FairClassifier": classifier(tolerance="auto", **seeded).fit(X, y, rows[["sex", "age"]]),
        "FairClassifier-aware": classifier("equalized_odds", group_aware=True, **seeded).fit(
            X, rows.good, some
        ),
        "FairClassifier-older": classifier(cost_ratio=2, **seeded).fit(
            X, approved, s, incumbent=rows.old_score
        ),
        "FairClassifier-shares": classifier(**seeded).fit(X, y, group_proba=shares),
        "FairClassifier-grades": classifier(order=GRADES, random_state=0).fit(X, rows.grade, some),
        "CGL": fair.CGL(
            fair.MFD(**SMALL), group_classifier=fair.GroupClassifier(**SMALL), random_state=0
        ).fit(X, y, some),
        "GroupClassifier": fair.GroupClassifier(**SMALL).fit(X, some),
        "TableEncoder": fair.TableEncoder().fit(X),
    }
    others = [
        fair.FairSwiRL(head="lr", steps=40, device="cpu", random_state=0),
        fair.VFAE(head="lr", epochs=5, n_fourier=20, device="cpu", random_state=0),
        fair.FESF(n_models=3, head="lr", random_state=0),
        fair.FairSSL(head="lr", random_state=0),
        fair.MFD(**SMALL),
        fair.FairHSIC(**SMALL),
        fair.LBC(rounds=2, **SMALL),
        Forest(random_state=0),
    ]
    return models | {type(each).__name__: each.fit(X, y, s) for each in others}


def helpers():
    """The other objects that a program may pickle."""
    rows, monitor = table(3000), fair.Monitor(max_gap=0.05, pos_label="yes")
    for start in range(0, len(rows), 1000):
        batch = rows[start : start + 1000]
        state = monitor.update(batch.good, batch.sex, X=batch[["skill", "town"]])
    some = rows.sex.where(rows.index % 3 > 0)
    return {
        "AuditResult": fair.audit(rows.good, some, pos_label="yes", X=rows[["skill", "proxy"]]),
        "Monitor": monitor,
        "MonitorState": state,
        "BlankAwareKFold": fair.BlankAwareKFold(3),
        "gap_scorer": fair.gap_scorer(pos_label="yes"),
        "ratio_scorer": fair.ratio_scorer(pos_label="yes"),
        "objective_scorer": fair.objective_scorer(max_gap=0.1, pos_label="yes"),
    }


def answers(name, objects):
    """What one of `objects` says of new rows, as words and numbers."""
    rows, it = table(200, seed=1), objects[name]
    X, s, words = rows[FEATURES], rows.sex, []
    if name == "TableEncoder":
        numbers = it.transform(X)
    elif name == "AuditResult":
        words, numbers = [it.verdict, *it.by_group.index], [it.gap, *it.interval, it.ratio]
    elif name.startswith("Monitor"):
        state = it.update(rows.good, s, X=X[["skill", "town"]]) if name == "Monitor" else it
        words, numbers = [state.alarm], [state.gap, *state.interval, *state.window]
    elif name == "BlankAwareKFold":
        numbers = [len(test) for _, test in it.split(X, rows.good)]
    elif name.endswith("scorer"):
        numbers = [it(objects["FairScorecard"], X, rows.good, sensitive_features=s)]
    else:
        words, numbers = it.predict(X, s).tolist(), it.predict_proba(X, s)
    if name.startswith("FairScorecard"):
        words += [*it.reasons(X).fillna("").to_numpy().ravel(), *it.points_.bin]
        numbers = [*numbers[:, 1], *it.total(X), it.cutoff_]
    if name.startswith(("FairScorecard", "FairClassifier")):
        words += it.with_tolerance(1).predict(X, s).tolist()
    return {"words": words, "numbers": np.asarray(numbers, float).ravel().tolist()}
