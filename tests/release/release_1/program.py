"""A program written against release 1. It uses every name that release exported, and never changes.

`results()` returns plain data, so that one release's can be compared with another's.
"""

import numpy as np
import pandas as pd
from fair_ssl_pipeline.methods.group_classifier import GroupClassifier
from sklearn.frozen import FrozenEstimator

from fair_ssl_pipeline import (
    CGL,
    FESF,
    LBC,
    MFD,
    VFAE,
    FairClassifier,
    FairHSIC,
    FairSSL,
    FairSwiRL,
    TableEncoder,
    audit,
    fit_many,
)
from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.methods.reference import Forest

SMALL = {"epochs": 20, "hidden": (8,), "learning_rate": 0.02, "device": "cpu", "random_state": 0}


def table(rows=600, seed=0):
    """X, y with blanks, s, and s with blanks."""
    rng = np.random.default_rng(seed)
    s = pd.Series(rng.choice(["female", "male"], rows), name="sex")
    X = pd.DataFrame(
        {
            "skill": rng.normal(size=rows),
            "proxy": rng.normal(1.5 * (s == "male")),
            "town": rng.choice(["Aden", "Bern", None], rows),
        }
    )
    y = pd.Series(np.where(X.skill + 0.3 * X.proxy + rng.normal(0, 0.4, rows) > 0, "yes", "no"))
    return X, y.where(y.index < 200), s, s.where(s.index % 2 == 0)


def fitted():
    """Every estimator by name. `sensitive_features` goes by position."""
    X, y, s, some = table()
    classifier = GroupClassifier(**SMALL).fit(X, some)
    with_blanks = {
        "FairClassifier": FairClassifier("demographic_parity", 0.02, random_state=0),
        "FairClassifier-aware": FairClassifier("equalized_odds", group_aware=True, random_state=0),
        "CGL": CGL(
            MFD(**SMALL), "gini", group_classifier=FrozenEstimator(classifier), random_state=0
        ),
    }
    without = {
        "FairSwiRL": FairSwiRL(head="lr", steps=40, device="cpu", random_state=0),
        "VFAE": VFAE(head="lr", epochs=5, n_fourier=20, device="cpu", random_state=0),
        "FESF": FESF(n_models=3, head="lr", random_state=0),
        "FairSSL": FairSSL(head="lr", random_state=0),
        "MFD": MFD(**SMALL),
        "FairHSIC": FairHSIC(**SMALL),
        "LBC": LBC(rounds=2, **SMALL),
        "Forest": Forest(random_state=0),
    }
    fit_many(list(without.values()), [(X, y, s)] * len(without))
    models = {name: model.fit(X, y, some) for name, model in with_blanks.items()}
    return models | without | {"GroupClassifier": classifier, "TableEncoder": TableEncoder().fit(X)}


def answers(model):
    """What a fitted object says of new rows."""
    X, _, s, _ = table(100, seed=1)
    if isinstance(model, TableEncoder):
        return {"numbers": np.asarray(model.transform(X), float).ravel().tolist()}
    return {
        "decisions": model.predict(X, s).tolist(),
        "numbers": model.predict_proba(X, s)[:, 1].astype(float).tolist(),
    }


def audited():
    """The figures of an audit with no blank group, after a trip through its stored form."""
    X, y, s, _ = table(3000)
    decisions = np.where(X.skill + 0.3 * X.proxy > 0, "yes", "no")
    result = audit(decisions, s, y_true=y, max_gap=0.03, pos_label="yes", X=X)
    result = AuditResult.from_dict(result.with_sections(warnings=["Ours."]).to_dict())
    try:
        audit(decisions, s, constraint="parity")
    except InputError:
        refused = True
    return {
        "words": [result.verdict, result.warnings[-1], refused, "<html" in result.to_html()],
        "numbers": [
            result.gap,
            *result.interval,
            *result.by_group.impact_ratio,
            *result.by_pair.gap_upper,
            *result.by_column.worst_case,
        ],
    }


def results(models):
    """Everything that the program computes."""
    return {name: answers(model) for name, model in models.items()} | {"audit": audited()}
