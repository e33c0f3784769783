"""What several commands share."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from .paths import user_path


class UserPath(click.Path):
    """A shell leaves the ~ of `--out=~/runs`, or of a quoted pattern, as it is."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(user_path(value), param, ctx)


class Command(click.Command):
    """Refuses a repeated single-value option, of which click would keep only the last value."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if isinstance(option, click.Option) and not (option.multiple or option.is_flag) and given.count(option) > 1:
                ctx.fail(f"{option.opts[-1]} is repeated; give it once, with commas between values if it takes a list")
        return super().parse_args(ctx, args)


PATH = UserPath(path_type=Path)

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
matrix = click.option("--matrix", default="quick", show_default=True, help="A shipped matrix's name, or a YAML file.")
multirun = click.option("-m", "--multirun", is_flag=True, help="Read KEY=A,B as a sweep, as Hydra does.")
overrides = click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]...")
workers = click.option(
    "--workers", type=click.IntRange(1, 1024), help="Processes. [default: one for each GPU, or core]"
)
step = click.option("--step", type=int, help="Of the snapshot. [default: the budget last asked for]")
trust_plugins = click.option("--trust-plugins", is_flag=True, help="Run a plug-in that only the results name.")
labels = click.option("--labels", metavar="NAME", help="none, folders, or the column or array with the classes.")
extractor_help = "inception, dinov2, dinov2_224px, resnet18, resnet18_64px, classifier or pixels."


def show(value: Any, as_json: bool, text: str) -> None:
    click.echo(json.dumps(value, indent=1) if as_json else text)


def table(rows: Iterable[Any], headers: str | Sequence[str], **options: Any) -> str:
    """Return rows as plain text."""
    from tabulate import tabulate  # a quarter of the time that `bench --help` would take

    return tabulate(rows, headers, **options)
