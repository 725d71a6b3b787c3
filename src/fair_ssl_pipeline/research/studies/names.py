"""How tables and figures spell the keys of a sweep."""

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
