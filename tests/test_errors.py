import pickle

import pytest
from problems import refuses

from fair_ssl_pipeline.errors import InputError, Setting, require_choice


def no_sheet(name):
    return InputError(
        "There is no sheet {name!r} among {found}. Set {setting}.",
        stored="There is no such sheet. Set {setting}.",
        code="unknown_sheet",
        name=name,
        found=["a", "b"],
        setting=Setting("sheet"),
    )


def test_each_interface_spells_the_setting_and_leaves_the_users_text_alone():
    problem = no_sheet("{found} `sheet`")
    assert str(problem) == "There is no sheet '{found} `sheet`' among 'a', 'b'. Set `sheet`."
    as_flag = problem.worded(lambda setting: f"--{setting.name}")
    assert as_flag == "There is no sheet '{found} `sheet`' among 'a', 'b'. Set --sheet."
    assert problem.worded(stored=True) == "There is no such sheet. Set `sheet`."
    assert problem.settings == ["sheet"]


def test_a_problem_comes_back_whole_from_another_process():
    problem = no_sheet("{x}")
    again = pickle.loads(pickle.dumps(problem))
    assert (str(again), vars(again)) == (str(problem), vars(problem))


def test_a_users_own_message_is_no_template():
    assert str(InputError("{a} is missing")) == "{a} is missing"


@pytest.mark.parametrize(("code", "setting"), [("out_of_range", "x"), ("unknown_choice", "y")])
def test_another_code_or_value_is_noticed(code, setting):
    with refuses("unknown_choice", setting="x"):
        require_choice("x", "c", "ab")
    with pytest.raises(AssertionError), refuses(code, setting=setting):
        require_choice("x", "c", "ab")
