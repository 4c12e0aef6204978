"""Checks of what was typed. The library sees only values, and cannot tell a default from a typed one."""

import click
from click.core import ParameterSource

from limner.cli.terminal import PATH
from limner.errors import UsageError

_MAY_BE_EMPTY = ("caption", "words")  # A correction is taken back so, and a query is checked as a whole.


class Command(click.Command):
    """Refuses an empty value, which is most often an unset variable, and a path that another would hide."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # The values are needed as text, because an empty one becomes the path of the working folder.
        values, _, order = self.make_parser(ctx).parse_args(list(args))
        for each in () if ctx.resilient_parsing else order:
            value = values.get(each.name or "")
            is_option = isinstance(each, click.Option)
            is_empty = "" in (value if isinstance(value, list | tuple) else [value])
            if is_empty and is_option:
                raise UsageError(f"{each.opts[0]} is empty; give it a value, or leave it out")
            if is_empty and each.name not in _MAY_BE_EMPTY:
                raise UsageError(f"{each.human_readable_name.rstrip('.')} is empty; give it a value")
            if is_option and each.type is PATH and not each.multiple and order.count(each) > 1:
                raise UsageError(f"{each.opts[0]} takes one path; give it once")
        return super().parse_args(ctx, args)


def typed(*flags: str) -> list[str]:
    """Return those of the flags that are on the command line, whatever their values."""
    context = click.get_current_context()
    names = {flag: each.name or "" for each in context.command.params for flag in each.opts}
    return [
        each for each in flags if context.get_parameter_source(names[each]) is ParameterSource.COMMANDLINE
    ]


def refuse(*flags: str, because: str) -> None:
    """Raise UsageError if one of the flags was typed. `because` goes on from its name."""
    if found := typed(*flags):
        raise UsageError(f"{found[0]} {because}")
