"""The commands about images and generators: checking, scoring and handing them on."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from bench.system.console import log
from bench.system.errors import InputError

from .options import (
    PATH,
    Command,
    as_json,
    extractor_help,
    labels,
    matrix,
    multirun,
    overrides,
    show,
    step,
    table,
    trust_plugins,
)
from .paths import user_path

if TYPE_CHECKING:
    from bench.spec import ClassifierFacts, Data


def _classifier_facts(spec: "Data") -> "ClassifierFacts":
    from bench.data import labelled_held_out, load
    from bench.evaluation import classifiers

    dataset = load(spec)
    if len(dataset.facts.classes) < 2:
        raise InputError(f"--disconnected fits a classifier to labels, and {dataset.facts.name} has only one class")
    held_out = None if dataset.held_out is None else labelled_held_out(spec, dataset.held_out)
    return classifiers.facts_of(classifiers.cached(dataset.train), dataset.train, held_out)


@click.command(cls=Command)
@click.argument("source")
@click.option("--size", type=click.IntRange(16, 128), default=16, show_default=True, help="In pixels.")
@click.option("--path", type=PATH, help="A local copy of a named data set.")
@click.option("--classes", metavar="NAMES", help="Only these, such as cat,dog.")
@labels
@click.option("--label-file", type=PATH, help="A table that gives each image its class.")
@click.option("--white-level", type=click.FloatRange(0, 1e30, min_open=True), help="The pixel value of white.")
@click.option("--disconnected", is_flag=True, help="Fit a classifier, and say whether the classes lie apart.")
@as_json
def data(
    source: str,
    size: int,
    path: Path | None,
    classes: str | None,
    labels: str | None,
    label_file: Path | None,
    white_level: float | None,
    disconnected: bool,
    as_json: bool,
) -> None:
    """Check a data set: a folder, .zip, .npz, Parquet, a quoted pattern such as 'scans/*/images', or a name."""
    from bench.data.inspection import inspect, spec_of

    spec = spec_of(str(user_path(source)) if source.startswith("~") else source, size, path)
    spec = spec.replace(white_level=white_level, labels=labels, label_file=label_file and str(label_file.absolute()))
    if classes is not None:
        spec = spec.replace(classes=tuple(name.strip() for name in classes.strip("[]").split(",")))
    inspection = inspect(spec)
    lines = [
        table(inspection["classes"].items(), ["class", "images"], disable_numparse=True, colalign=["left", "right"]),
        "",
    ]
    facts = ("images", "held_out", "shape", "fingerprint", "duplicates")
    lines += [f"{key}: {inspection[key]}" for key in facts if inspection[key] is not None]
    if len(inspection["classes"]) == 1:
        lines.append("labels: none, or all alike, so the images are one class")
    if disconnected:
        inspection["classifier"] = _classifier_facts(spec).summary()
        lines += ["", inspection["classifier"]["answer"]]
    show(inspection, as_json, "\n".join(lines + [f"problem: {problem}" for problem in inspection["problems"]]))


@click.command(cls=Command)
@click.argument("real", type=PATH)
@click.argument("fake", type=PATH)
@click.option("--extractor", help=f"{extractor_help} [default: a statistics file's or cell's own, or inception]")
@click.option("--metrics", help="Some of fd,kid,prdc,prd,classes,memorisation,between. [default: the first four]")
@click.option("--size", type=int, help="Crop both inputs square, to this many pixels. [default: leave them]")
@click.option("--held-out", type=PATH, help="Real images that the model never saw, for memorisation and between.")
@click.option("--white-level", type=float, multiple=True, help="The pixel value of white; twice for REAL's and FAKE's.")
@labels
@click.option("--label-file", type=PATH, multiple=True, help="A table of REAL's classes; a second is HELD-OUT's.")
@trust_plugins
@as_json
def score(
    real: Path,
    fake: Path,
    extractor: str | None,
    metrics: str | None,
    size: int | None,
    held_out: Path | None,
    white_level: tuple[float, ...],
    labels: str | None,
    label_file: tuple[Path, ...],
    trust_plugins: bool,
    as_json: bool,
) -> None:
    """Score anyone's samples against real ones.

    Each input is a folder, .zip, Parquet, .npz images, .npy features or a statistics file.
    A quoted pattern such as 'out/*_fake.png' chooses files.
    REAL may also be a cell's folder, which stands for its training set.
    """
    from bench.commands import scoring

    scores = scoring.score(
        real, fake, extractor, metrics, size, held_out, white_level, trust_plugins, labels, label_file
    )
    lines = []
    for key, value in scores.items():
        if key == "warnings":
            lines += [f"warning: {warning}" for warning in value]
        elif value is not None:
            lines.append(f"{key}: {value:.6g}" if isinstance(value, float) else f"{key}: {value}")
    show(scores, as_json, "\n".join(lines))


@click.command(cls=Command)
@click.argument("source", type=PATH)
@click.argument("out", type=PATH)
@click.option("--extractor", help=f"{extractor_help} [default: inception]")
@click.option("--size", type=int, help="Crop the images square, to this many pixels. [default: leave them]")
@click.option("--white-level", type=float, help="The pixel value of white.")
def stats(source: Path, out: Path, extractor: str | None, size: int | None, white_level: float | None) -> None:
    """Save the feature statistics of SOURCE as an .npz that pytorch-fid reads."""
    from bench.commands import scoring

    scoring.save_statistics(source, out, extractor, size, white_level)


@click.command(cls=Command)
@click.argument("run", type=PATH)
@click.option("--out", type=PATH, default="samples", show_default=True, help="A folder for PNGs, or an .npz file.")
@click.option("-n", "--count", type=int, help="How many. [default: those that the run scored]")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), help="For other samples than the run scored.")
@click.option("--by-class", is_flag=True, help="Sort the PNGs into a folder for each class.")
@click.option("--class", "of_class", metavar="NAME", multiple=True, help="Draw only this class. Repeat it for several.")
@step
@trust_plugins
def sample(
    run: Path,
    out: Path,
    count: int | None,
    seed: int | None,
    by_class: bool,
    of_class: tuple[str, ...],
    step: int | None,
    trust_plugins: bool,
) -> None:
    """Save samples from RUN, a cell's folder as `bench status` lists it."""
    from bench.commands.generators import TrainedGenerator

    generator = TrainedGenerator(run, step, trust_plugins)
    written = generator.save_samples(out, count, seed, by_class, of_class)
    log(f"Wrote {written:,} samples from step {generator.step:,} to {out}")


@click.command(cls=Command)
@click.argument("cell", type=PATH)
@click.option("--out", type=PATH, default="G.pt2", show_default=True)
@step
@trust_plugins
def export(cell: Path, out: Path, step: int | None, trust_plugins: bool) -> None:
    """Save the generator in CELL as a program that needs only torch, with its classes and π beside it."""
    from bench.commands.generators import TrainedGenerator

    generator = TrainedGenerator(cell, step, trust_plugins)
    log(f"Wrote {out} and {generator.export(out)}, from step {generator.step:,}")


@click.command(name="export-data", cls=Command)
@matrix
@multirun
@click.option("--out", type=PATH, required=True, help="A new folder for PNGs, or an .npz file.")
@overrides
def export_data(matrix: str, multirun: bool, out: Path, overrides: tuple[str, ...]) -> None:
    """Save a matrix's exact training and held-out images, to train a model elsewhere.

    That model's samples join the table as variant.NAME.samples=out/NAME-{seed}.npz
    """
    from bench.commands import export_data as exporting
    from bench.plan.overrides import as_sweeps

    exporting.export_data(matrix, as_sweeps(overrides) if multirun else overrides, out)


COMMANDS = (data, score, stats, sample, export, export_data)
