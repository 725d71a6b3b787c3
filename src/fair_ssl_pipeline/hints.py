"""The commands that messages suggest, with the env that this one was given."""

_env: list[str] = []


def set_env(env: str | None) -> None:
    """Have every later hint name this env."""
    _env[:] = [env] if env and env != "local" else []


def command(program: str, arguments: object = "") -> str:
    """A command in backticks, such as `kedro run --env prod --pipelines evaluate`."""
    words = [program, *(f"--env {env}" for env in _env), str(arguments)]
    return f"`{' '.join(filter(None, words))}`"
