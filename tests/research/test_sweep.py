"""Planning, storing and resuming a sweep, with no Kedro."""

from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from problems import refuses
from small_studies import FAIRSWIRL, FESF, figures, plan, sweep
from small_tables import biased_table

from fair_ssl_pipeline import FairSwiRL
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.lifecycle.config import DatasetSettings, Limit, SplitSettings
from fair_ssl_pipeline.lifecycle.tables import load_table
from fair_ssl_pipeline.research import sweep as running
from fair_ssl_pipeline.research.cells import CellStore, MaskedSplit
from fair_ssl_pipeline.research.studies.reports import make_report
from fair_ssl_pipeline.research.sweep import stacks_of


def keys(planned):
    return {cell.key for cell in planned.cells}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return sweep(plan(), tmp_path_factory.mktemp("cells"))


@pytest.fixture
def ran(monkeypatch):
    """The keys of the cells that are run, in order."""
    seen, run_stack = [], running.run_stack

    def recorded(cells, tables):
        seen.extend(cell.key for cell in cells)
        return run_stack(cells, tables)

    monkeypatch.setattr(running, "run_stack", recorded)
    return seen


def test_compatible_fits_are_stacked_and_match_their_solo_fits(whole, tmp_path, monkeypatch):
    sizes, train = [], FairSwiRL._train
    monkeypatch.setattr(FairSwiRL, "_train", lambda a, b: sizes.append(len(a)) or train(a, b))
    sweep(plan(), tmp_path / "stacked")
    alone = sweep(plan(), tmp_path / "alone", stack=1)
    assert sizes == [4, 1, 1, 1, 1]
    assert_frame_equal(figures(alone), figures(whole), atol=0.01)
    assert whole["mcc"].nunique() == len(whole) == 8


def test_a_models_cells_are_not_scattered_over_the_stacks():
    cells = plan(models={"short": FAIRSWIRL, "long": FAIRSWIRL | {"steps": 40}}).cells
    models = [sorted({cell.model.name for cell in stack}) for stack in stacks_of(cells, 4)]
    assert sorted(models) == [["long"], ["short"]]


def test_the_first_stacks_take_about_their_share_of_the_work():
    cells = plan(seeds=1, models={"net": FAIRSWIRL}, grid={"steps": list(range(10, 410, 10))}).cells
    listed = [cell.place["steps"] for cell in cells]
    started = [stack[0].place["steps"] for stack in stacks_of(cells, 4)]
    assert sum(listed[:10]) / sum(listed) < 0.1
    assert sum(started[:10]) / sum(started) == pytest.approx(0.25, abs=0.1)


def test_a_stopped_sweep_resumes_and_repeats_no_finished_cell(whole, tmp_path, ran, monkeypatch):
    save = CellStore.save

    def stop_after_three(store, key, outcome):
        if len(list(tmp_path.iterdir())) == 3:
            raise KeyboardInterrupt
        save(store, key, outcome)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(CellStore, "save", stop_after_three)
        sweep(plan(), tmp_path)
    finished = {file.stem for file in tmp_path.iterdir()}
    ran.clear()
    resumed = sweep(plan(), tmp_path)
    assert len(finished) == 3
    assert sorted(ran) == sorted(keys(plan()) - finished)
    assert_frame_equal(figures(resumed), figures(whole), atol=0.01)

    damaged = resumed["cell"][0]
    (tmp_path / f"{damaged}.json").write_text('{"format_version": 1, "figu')
    ran.clear()
    sweep(plan(), tmp_path)
    assert ran == [damaged]


@pytest.mark.parametrize(
    "change",
    [
        {"models": {"fairswirl": FAIRSWIRL | {"w_fair": 3}, "fesf": FESF | {"head": "rf"}}},
        {"settings": {"group_aware": True}},
        {"rows": 1001},
        {"split": {"mode": "paper", "biased": True}},
        {"datasets": {"synthetic": {"unlabeled": 299, "test": 400}}},
        {"constraint": "equalized_odds"},
        {"grid": {"labels": [40, 80], "group_share": [0.5]}},
        {"scored_on": "validation"},
        {"mcc_s": True},
    ],
)
def test_changed_settings_share_no_cell(change):
    assert not keys(plan(**change)) & keys(plan())


def test_only_a_revised_presets_cells_get_new_keys(monkeypatch):
    paper = FAIRSWIRL | {"preset": "paper"}
    models = {"default": FAIRSWIRL, "paper": paper, "inner": {"method": "CGL", "estimator": paper}}
    now = keys(plan(models=models))
    monkeypatch.setattr(FairSwiRL, "_revision", 0)
    assert now & keys(plan(models=models)) == keys(plan(models={"default": FAIRSWIRL}))


def test_a_larger_or_renamed_study_shares_its_cells():
    larger = plan(seeds=3, models={"a": FESF, "b": FAIRSWIRL}, grid={"labels": [80, 60, 40]})
    assert keys(plan()) < keys(larger)


def test_a_failed_cell_keeps_its_reason_and_is_tried_again(tmp_path, ran):
    diverging = FAIRSWIRL | {"learning_rate": 1e30}
    models = {"good": FAIRSWIRL | {"steps": 150, "w_teacher": 1}, "bad": diverging}
    planned = plan(seeds=1, models=models, grid={"labels": [100, 5000]})
    cells = sweep(planned, tmp_path)
    good, too_many, bad, _ = cells.to_dict("records")
    assert good["mcc"] > 0.1 and not good["problem"]
    assert "leave 200 for split.labels (5,000)" in too_many["problem"]
    assert "diverged" in bad["problem"] and pd.isna(bad["mcc"])
    assert CellStore(tmp_path).load(bad["cell"]).problem == bad["problem"]

    make_report("trial", planned, cells).save(tmp_path / "report")
    assert "FairSwiRL diverged" in (tmp_path / "report" / "report.md").read_text()
    ran.clear()
    sweep(planned, tmp_path)
    assert set(ran) == keys(planned) - {good["cell"]}


def test_the_grid_wins_over_a_setting_and_reaches_inner_models():
    model = {"method": "CGL", "estimator": {"method": "MFD", "epochs": 9}}
    cells = plan(seeds=1, models={"cgl": model}, grid={"epochs": [1, 2]}).cells
    assert [cell.model.build().estimator.epochs for cell in cells] == [1, 2]


def test_thinning_keeps_a_part_of_the_larger_share_and_the_scored_rows():
    table = load_table(Path(), DatasetSettings(rows=4000), Limit())
    full, half, tenth = (
        MaskedSplit(SplitSettings(), 0, label_share=share, group_share=share).sides(table)
        for share in (1, 0.5, 0.1)
    )
    assert half.train.y.count() == round(full.train.y.count() / 2)
    assert tenth.train.s.count().item() == round(full.train.s.count().item() / 10)
    assert half.train.y[tenth.train.y.notna()].notna().all()
    assert_frame_equal(tenth.validation.table, full.validation.table)


@pytest.mark.parametrize(
    ("change", "code", "values"),
    [
        ({"grid": {"lables": [10]}}, "unknown_axis", {"hint": " Did you mean 'labels'?"}),
        ({"grid": {"labels": [10, 10]}}, "repeated_axis_value", {}),
        ({"grid": {"label_share": [2]}}, "out_of_range", {"value": "2"}),
        ({"datasets": {"adlut": {}}}, "unknown_choice", {"hint": " Did you mean 'adult'?"}),
        ({"models": {"fesf": FESF | {"tune": {"space": "forest"}}}}, "space_for_other_method", {}),
        ({"models": {"fesf": FESF | {"only_on": {"adult": {}}}}}, "study_without_cells", {}),
    ],
)
def test_a_bad_study_is_refused_before_any_cell_runs(change, code, values):
    with refuses(code, **values):
        plan(**change)


def test_a_misspelt_key_or_value_is_named():
    with pytest.raises(InputError, match="head must be one of"):
        plan(grid={"head": ["rf", "tree"]})
    with pytest.raises(InputError, match="Did you mean 'seeds'"):
        plan(seed=3)
    with pytest.raises(InputError, match="Did you mean 'n_models'"):
        plan(models={"fesf": FESF | {"n_model": 1}})


@pytest.mark.slow
def test_a_table_of_grades_is_swept_and_tuned_and_a_two_class_method_says_why_not(tmp_path):
    X, y, s = biased_table(900, n_classes=3)
    grades = ["low", "mid", "high"]
    frame = X[["skill"]].assign(y=[grades[code] for code in y], s=s.astype(str))
    roles = {"target": "y", "sensitive": "s", "features": {"skill": "number"}}
    described = TableDescription.parse(roles | {"classes": grades, "order": grades})
    tuned = FAIRSWIRL | {"steps": 100, "tune": {"space": "forest", "trials": 1}}
    models = {"fesf": FESF, "tuned": tuned, "card": {"method": "FairScorecard"}}
    own = {"datasets": None, "split": {}, "seeds": 1, "grid": {}, "models": models}
    table = load_table(frame, DatasetSettings(), described)
    cells = sweep(planned := plan(table, **own), tmp_path).set_index("model", drop=False)
    assert cells.mcc[["fesf", "tuned"]].min() > 0.2 and cells.ratio["fesf"] > 0
    assert "yes-or-no outcome" in cells.problem["card"] and "selection_rate" not in cells
    assert "1 failed" in make_report("grades", planned, cells.reset_index(drop=True)).summary
    with refuses("report_needs_two_classes"):
        plan(table, **own, report="biased")
