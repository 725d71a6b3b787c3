"""What free text adds to 100 labels, on Kiva's loans and on Druglib's reviews of medicines.

    python benchmarks/texts.py FOLDER [--seeds 10]

FOLDER holds `kiva_50.csv` and `drugLibTrain_raw.tsv`, whose sources docs/text-and-images.md gives.
It also keeps the embeddings between runs.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import matthews_corrcoef
from sklearn.pipeline import make_pipeline

from fair_ssl_pipeline import Embedder, FairClassifier
from fair_ssl_pipeline.data.embedding.projection import COMPONENTS

MENTAL_HEALTH = "depress|anxi|bipolar|insomnia|adhd|add$|panic|ocd|ptsd|schizo|attention"


def kiva(folder):
    loans = pd.read_csv(folder / "kiva_50.csv")
    X = loans.drop(columns=["status", "gender"]).rename(columns={"en": "text"})
    return X, loans.status == "paid", loans.gender == "F"


def druglib(folder):
    """The reviewer's two other ratings would give the overall one away, so they are left out."""
    reviews = pd.read_csv(folder / "drugLibTrain_raw.tsv", sep="\t").fillna("")
    text = reviews.filter(like="Review").agg("\n".join, axis=1)
    X = pd.DataFrame({"drug": reviews.urlDrugName, "text": text})
    return X, reviews.rating >= 8, reviews.condition.str.contains(MENTAL_HEALTH)


def no_text(train, test, folder):
    return train.drop(columns="text"), test.drop(columns="text")


def tf_idf(train, test, folder):
    """Words and pairs of words, reduced to as many components as the embeddings."""
    words = TfidfVectorizer(sublinear_tf=True, min_df=2, ngram_range=(1, 2))
    words = make_pipeline(words, TruncatedSVD(COMPONENTS, random_state=0)).fit(train.text)
    for rows in (train, test):
        components = pd.DataFrame(words.transform(rows.text), rows.index).add_prefix("text_")
        yield rows.drop(columns="text").join(components)


def embedded(train, test, folder):
    embedder = Embedder(text="text", cache=folder / "cache.sqlite")
    return embedder.fit_transform(train), embedder.transform(test)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=100)
    options, found = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for table in (kiva, druglib):
        X, y, s = table(options.folder)
        X = X.fillna({"text": ""})
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            rng = np.random.default_rng(seed)
            test, train = np.split(rng.permutation(len(X)), [len(X) // 3])
            labels = (1.0 * y[train]).where(np.arange(len(train)) < 100)
            groups = (1.0 * s[train]).where(rng.random(len(train)) < 0.25)
            for read in (no_text, tf_idf, embedded):
                rows = list(read(X.loc[train], X.loc[test], options.folder))
                model = FairClassifier(random_state=seed)
                decided = model.fit(rows[0], labels, sensitive_features=groups).predict(rows[1])
                mcc = matthews_corrcoef(y[test], decided)
                gap = np.ptp(pd.Series(decided).groupby(s[test].to_numpy()).mean())
                found.append((table.__name__, read.__name__, mcc, gap))
    runs = pd.DataFrame(found, columns=["table", "text", "mcc", "gap"])
    print(runs.groupby(["table", "text"], sort=False).agg(["mean", "sem"]).round(3))


if __name__ == "__main__":
    main()
