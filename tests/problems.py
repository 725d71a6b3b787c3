"""Assert a refusal or a warning by its code and values, whatever its wording."""

from contextlib import contextmanager

import pytest

from fair_ssl_pipeline.errors import DataWarning, InputError


def matches(problem, code, values):
    given = getattr(problem, "values", {})
    return getattr(problem, "code", None) == code and all(
        name in given and given[name] == value for name, value in values.items()
    )


@contextmanager
def refuses(code, /, kind=InputError, **values):
    with pytest.raises(kind) as caught:
        yield caught
    problem = caught.value
    assert matches(problem, code, values), (problem.code, problem.values, str(problem))


@contextmanager
def warns(code, /, **values):
    with pytest.warns(DataWarning) as caught:
        yield caught
    found = [each.message for each in caught]
    assert any(matches(each, code, values) for each in found), list(map(vars, found))


def assert_refused(result, code, /, **values):
    """Assert that a command that `CliRunner` invoked ended with exit code 2 on this problem."""
    problem = result.exception
    while problem is not None and not isinstance(problem, InputError):
        problem = problem.__context__
    assert result.exit_code == 2 and matches(problem, code, values), (problem, result.output)
