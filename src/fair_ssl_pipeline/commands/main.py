"""The `fair-ssl` command. Each of its commands imports what it needs, so that --help is instant."""

from functools import partial
from typing import Any

import click

from fair_ssl_pipeline.commands.audit import audit
from fair_ssl_pipeline.commands.examples import examples
from fair_ssl_pipeline.commands.init import init
from fair_ssl_pipeline.commands.monitor import monitor
from fair_ssl_pipeline.commands.terminal import escape_unprintable
from fair_ssl_pipeline.commands.workspace import promote, prune, rollback, status, suggest, upgrade
from fair_ssl_pipeline.progress import ticking
from fair_ssl_pipeline.version import __version__


class _Group(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        # On Windows click would take the value in `--unknown "?"` for a pattern of file names.
        options["windows_expand_args"] = False
        with ticking(partial(click.echo, err=True)):
            return super().main(*arguments, **options)

    def resolve_command(self, context: click.Context, arguments: list[str]) -> Any:
        """Refuse a flag that is given twice, of which click would take the last without a word."""
        name, command, rest = super().resolve_command(context, arguments)
        if command is not None and not context.resilient_parsing:
            own = click.Context(command, context, name, resilient_parsing=True)
            given = command.make_parser(own).parse_args(list(rest))[2]
            for flag in given:
                is_switch = getattr(flag, "is_flag", False) and not flag.secondary_opts
                if given.count(flag) > 1 and not (flag.multiple or is_switch):
                    spelled = " or ".join([*flag.opts, *flag.secondary_opts])
                    raise click.UsageError(f"{spelled} is given more than once. Keep one.", own)
        return name, command, rest


@click.group(
    cls=_Group,
    commands=[audit, examples, init, monitor, promote, prune, rollback, status, suggest, upgrade],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def main() -> None:
    """Audit decisions, or train a fair classifier, from a table that is mostly blank."""
    escape_unprintable()
