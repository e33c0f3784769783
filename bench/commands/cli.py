"""Arguments in, text out. Each command imports what it needs, so that the light ones start at once."""

import gc
import os
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bench import __version__
from bench.system.console import duration, log
from bench.system.errors import Diverged, InputError, describe
from bench.system.signals import Interrupted

from . import cli_images
from .options import (
    PATH,
    Command,
    as_json,
    extractor_help,
    matrix,
    multirun,
    overrides,
    show,
    table,
    trust_plugins,
    workers,
)

if TYPE_CHECKING:
    from bench.launch.campaign import Outcome
    from bench.plan.history import Choice


def _conclude(outcome: "Outcome") -> int:
    """Print a run's report, and return its exit code."""
    from bench.report import publish

    text = publish.conclude(outcome.experiments, terminal=sys.stdout.isatty())
    with suppress(BrokenPipeError):  # the exit code must tell of the run, whoever stopped reading
        click.echo(text, nl=False)
    _flush()
    if not outcome.complete:
        log("Some cells failed or diverged; `bench status` gives each cause. Running again retries the failed ones.")
    return 0 if outcome.complete else 1


def _table_of(cells: list[dict[str, Any]]) -> str:
    """Return a dry run's cells as a table, without the columns that would tell a reader little."""
    hidden = {"variant", "lam", "flops", "train_seconds", "eval_seconds", "preparation_seconds"}
    hidden |= {"assumed_gpu_tflops", "projected_gpu_hours"}
    for key in ("stage", "settings"):
        if len({cell[key] for cell in cells}) == 1:
            hidden.add(key)
    if all(cell["steps"] is None for cell in cells):  # they are all from sample files
        hidden |= {"generator_params", "critic_params", "steps", "images"}
    rows = []
    for cell in cells:
        rows.append({key: value for key, value in cell.items() if key not in hidden})
    return table(rows, "keys", intfmt=",", floatfmt=",.0f")


def _steps_text(cell: dict[str, Any]) -> str:
    if "steps" not in cell:  # its record is damaged
        return "?/?"
    return "from a file" if cell["steps"] is None else f"{cell['step']}/{cell['steps']}"


def _status_table(cells: list[dict[str, Any]]) -> str:
    """Return the cells' states as a table. It has the distance and the time left only while some cell is running."""
    is_any_running = any(cell["status"] == "running" for cell in cells)
    rows = []
    for cell in cells:
        row = {"cell": cell["folder"], "status": cell["status"]}
        row["steps"] = _steps_text(cell)
        if is_any_running:
            row["latest FD"] = row["time left"] = ""
        if cell.get("distance") is not None:
            row["latest FD"] = f"{cell['distance']:.4g} at step {cell['distance_step']}"
        if cell.get("seconds_left") is not None:
            row["time left"] = duration(cell["seconds_left"])
        rows.append(row | {"cause": cell["cause"]})
    return table(rows, "keys")


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:  # a closed pipe or a full disk; Python would try again on leaving, and exit with 120
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
def cli() -> None:
    """Compare single, conditional and per-class ensemble GANs across seeds."""


cli.command_class = Command
for command in cli_images.COMMANDS:
    cli.add_command(command)


@cli.command()
@matrix
@multirun
@click.option("--out", type=PATH, default="results", show_default=True, help="The results folder.")
@workers
@click.option("--launcher", type=click.Choice(["local", "slurm"]), default="local", show_default=True)
@click.option("--shard", metavar="I/N", help="Run only the I-th of N shares of the cells.")
@click.option("--dry-run", is_flag=True, help="List the cells without training or downloading.")
@click.option("--estimate", is_flag=True, help="A dry run that times a few steps, to estimate time and disk.")
@click.option(
    "--changed-code",
    type=click.Choice(["stop", "retrain", "keep"]),
    default="stop",
    show_default=True,
    help="What to do with cells that were trained by code that computed something else.",
)
@as_json
@overrides
def run(
    matrix: str,
    multirun: bool,
    out: Path,
    workers: int | None,
    launcher: str,
    shard: str | None,
    dry_run: bool,
    estimate: bool,
    changed_code: "Choice",
    as_json: bool,
    overrides: tuple[str, ...],
) -> int:
    """Train and evaluate each unfinished cell, then report.

    Shipped matrices: smoke, quick, toy, lambda_sweep, photos, cifar_small, modern_small, modern, paper and
    bfloat16.
    Overrides are Hydra's: seeds=[0,1] variants=[wgan,cwgan] train.steps=200 data=folder data.path=my/photos
    """
    from bench.launch import campaign, planning
    from bench.launch.dry_run import listed
    from bench.launch.shards import Shard
    from bench.plan.overrides import as_sweeps
    from bench.report import publish

    if multirun:
        overrides = as_sweeps(overrides)
    if dry_run or estimate:
        share = Shard.parse(shard)
        _, plan = planning.planned(matrix, overrides, launcher, out)
        cells = listed(plan, share, estimate)
        show(cells, as_json, _table_of(cells))
        return 0
    if as_json:
        raise InputError("--json goes with --dry-run; for results as data, use `bench report --format json`")
    return _conclude(
        campaign.run(matrix, overrides, out, workers, shard, launcher, changed_code, lambda e: log(publish.compact(e)))
    )


@cli.command()
@click.argument("folders", type=PATH, nargs=-1)
@click.option("--format", "form", type=click.Choice(["md", "html", "latex", "csv", "json"]), default="md")
@click.option("--summary", is_flag=True, help="Only the table across experiments.")
@click.option("--columns", metavar="NAMES", help="Only a table of these, such as fd,recall,generator_params.")
@click.option("--figures", type=PATH, help="Draw the figures into this folder, as PNG and PDF.")
@click.option("--x", type=click.Choice(["images", "updates", "flops", "seconds"]), default="images", help="The x axis.")
def report(
    folders: tuple[Path, ...], form: str, summary: bool, columns: str | None, figures: Path | None, x: str
) -> None:
    """Report on every experiment under FOLDERS (or results): the findings, and then the details."""
    from bench.report import publish

    if summary and columns is not None:
        raise InputError("--summary and --columns each give one table; choose one of them")
    names = None if columns is None else columns.replace(",", " ").split()
    click.echo(publish.report(folders or Path("results"), form, figures, x, names, summary).encode(), nl=False)


@cli.command()
@click.argument("folder", type=PATH, default="results")
@as_json
def status(folder: Path, as_json: bool) -> None:
    """Show each cell: waiting, running, done, diverged or failed. A running one has its distance and time left."""
    from bench.experiment.status import cell_states

    cells = cell_states(folder)
    show(cells, as_json, _status_table(cells))
    log(", ".join(f"{count} {state}" for state, count in Counter(cell["status"] for cell in cells).items()))


@cli.command()
@click.argument("folder", type=PATH)
@click.option("--out", type=PATH, required=True, help="Gains a folder for each matrix.")
def pack(folder: Path, out: Path) -> None:
    """Copy the results under FOLDER for publishing: every number, but no weights and no real images."""
    from . import packing

    for target in packing.pack(folder, out):
        log(f"Packed {target}")


@cli.command(name="eval")
@click.argument("folder", type=PATH)
@click.option("--extractor", help=extractor_help)
@click.option("--samples", type=int, help="How many samples to score.")
@workers
@trust_plugins
@overrides
def evaluate(
    folder: Path,
    extractor: str | None,
    samples: int | None,
    workers: int | None,
    trust_plugins: bool,
    overrides: tuple[str, ...],
) -> int:
    """Score the generators under FOLDER by another protocol or newer metrics, without training."""
    from bench.launch import remeasure

    named = []
    if extractor:
        named.append(f"eval.extractor=[{extractor.strip('[]')}]")
    if samples is not None:
        named.append(f"eval.samples={samples}")
    return _conclude(remeasure.evaluate(folder, [*named, *overrides], workers, trust_plugins))


@cli.command()
@matrix
@multirun
@overrides
def fetch(matrix: str, multirun: bool, overrides: tuple[str, ...]) -> None:
    """Download and decode all that a matrix needs, for nodes without a network."""
    from bench.launch import planning
    from bench.plan.overrides import as_sweeps

    if multirun:
        overrides = as_sweeps(overrides)
    log(f"Ready: {', '.join(planning.fetch(matrix, overrides))}.")


def invoke(arguments: list[str]) -> int:
    """Run a command, and return its exit code."""
    try:
        with cli.make_context("bench", arguments or ["--help"]) as context:
            return cli.invoke(context) or 0
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        log(f"error: {error.format_message()}")
    except BrokenPipeError:  # whoever was reading has seen enough
        _flush()
        return 0
    except (InputError, Diverged, OSError) as error:
        _flush()
        log(f"error: {describe(error)}")
    except KeyboardInterrupt as stop:
        log("Stopped. Run the same command again to go on.")
        return 128 + stop.number if isinstance(stop, Interrupted) else 130
    return 2


def main() -> None:
    # Full garbage collections become rare. They free none of a folder's records, and double the time to read them.
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 1000)
    code = invoke(sys.argv[1:])
    if "triton" not in sys.modules:  # which reports its frozen objects as leaks
        gc.freeze()  # or Python searches every imported library for garbage as it exits, a tenth of `bench status`
    sys.exit(code)
