"""An outcome with three grades, from `init` to `predict`."""

import json

import numpy as np
import pandas as pd
from click.testing import CliRunner
from serving.desk import blank_plots
from small_tables import biased_table

from fair_ssl_pipeline.commands import main as console

GRADES = ["poor", "fair", "good"]  # not in the order of the alphabet


def workspace(folder, open_project, *flags):
    X, y, s = biased_table(2400, n_classes=3)
    group = np.where(np.arange(len(s)) % 2, np.array(["f", "m"])[s], None)
    table = X.assign(id=np.arange(len(y)), grade=np.array(GRADES)[y], sex=group)
    table.to_csv(folder / "table.csv", index=False)
    words = ["init", str(folder / "w"), "--data", str(folder / "table.csv"), "--id", "id"]
    words += ["--target", "grade", "--sensitive", "sex", *flags]
    done = CliRunner().invoke(console.main, words)
    assert done.exit_code == 0, done.output
    return open_project(folder / "w"), table


def night(project, **params):
    with blank_plots():
        project.run(split={"mode": "own"}, cgl={"group_classifier": {"epochs": 3}}, **params)
    audit = json.loads((project.root / "data/08_reporting/audit.json").read_bytes())
    return audit, project.load("leaderboard").set_index("model")


def predictions(project, table):
    project.run("predict", input="../table.csv")
    decided = pd.read_csv(project.root / "data/07_model_output/predictions.csv")
    each = decided.filter(like="probability_").rename(columns=lambda name: name.partition("_")[2])
    assert sorted(each) == sorted(GRADES) and np.allclose(each.sum(axis=1), 1)
    own = each.to_numpy()[np.arange(len(each)), each.columns.get_indexer(decided.decision)]
    assert np.allclose(own, decided.probability) and (decided.score >= 0).all()
    assert (decided.decision == table.grade).mean() > 0.5
    return decided


def test_ordered_grades_are_trained_judged_compared_and_scored(tmp_path, open_project):
    project, table = workspace(
        tmp_path, open_project, "--order", ",".join(GRADES), "--max-gap", "0.2"
    )
    audit, board = night(project, train=["fair_classifier", "scorecard", "forest"])
    assert audit["settings"]["labels"] == GRADES and audit["verdict"] != "fail"
    assert board.selected["fair_classifier"] and board.gap["fair_classifier"] == audit["gap"]
    assert board.gap["forest"] > board.gap["fair_classifier"] + 0.1
    assert board.note["scorecard"].startswith("skipped") and board.auc["forest"] > 0.75
    assert list(predictions(project, table))[-3:] == [f"probability_{each}" for each in GRADES]

    table.head(2200).to_csv(tmp_path / "table.csv", index=False)
    audit, _ = night(project, train=["fair_classifier"])
    assert "against version 1's" in audit["sections"]["gate"]["reason"]


def test_cgl_lowers_deo_on_three_classes(tmp_path, open_project):
    flags = ["--classes", "--constraint", "equal_opportunity", "--max-gap", "0.3"]
    project, table = workspace(tmp_path, open_project, *flags)
    _, board = night(project, train=["cgl_mfd", "cgl_fairhsic", "plain_network"])
    assert (board.deo_max[["cgl_mfd", "cgl_fairhsic"]] < board.deo_max["plain_network"]).all()
    predictions(project, table)
