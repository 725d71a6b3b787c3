"""Every command ends a problem in the same way, and its flags agree with the library."""

import errno
from dataclasses import fields

import pytest
from yaml import YAMLError

from fair_ssl_pipeline.commands import terminal
from fair_ssl_pipeline.commands.audit import audit
from fair_ssl_pipeline.commands.exits import short_errors
from fair_ssl_pipeline.commands.monitor import monitor
from fair_ssl_pipeline.core.measure import CONSTRAINTS
from fair_ssl_pipeline.core.requirement import BLANKS, Requirement
from fair_ssl_pipeline.errors import InputError, NoModelError


@pytest.mark.parametrize(
    ("fault", "in_a_workspace", "with_flags"),
    [
        (InputError("bad"), 2, 2),
        (YAMLError("bad"), 2, 2),
        (NoModelError("bad"), 3, 3),
        (OSError(errno.ENOSPC, "bad"), 1, 1),
        (PermissionError(errno.EACCES, "bad"), 1, 2),
    ],
)
def test_a_fault_has_its_exit_code_however_it_was_wrapped(
    fault, in_a_workspace, with_flags, capsys
):
    for command, code in ((None, in_a_workspace), ("audit", with_flags)):
        with pytest.raises(SystemExit) as ended, short_errors(command):
            raise RuntimeError("wrapper") from fault
        said = capsys.readouterr().err
        assert ended.value.code == code and "bad" in said and "wrapper" not in said


def test_a_bug_keeps_its_traceback():
    with pytest.raises(KeyError), short_errors():
        raise KeyError


def test_the_help_has_the_requirements_choices_and_defaults():
    options = {option.name: option for option in audit.params}
    assert list(options["constraint"].type.choices) == list(CONSTRAINTS)
    assert list(options["blanks"].type.choices) == list(BLANKS)
    for field in fields(Requirement):
        if field.default:
            assert f"Default: {field.default}" in options[field.name].help


def test_a_setting_is_spelled_only_as_a_flag_that_the_commands_have():
    for command in (audit, monitor):
        assert {option.name for option in command.params} >= terminal._FLAGS - {
            "within",
            "absolute",
        }
