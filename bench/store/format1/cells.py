"""A cell's record in format 1, as today's record, snapshots and plan."""

from pathlib import Path

from pydantic import Field, ValidationError

from bench.spec import Candidate, Cell, Corpus, Eval, Plan, Protocol, Row
from bench.spec.claims import Selector
from bench.store import encoding, paths
from bench.store.records import Damaged, Divergence, Point, Record, Snapshot

from .measurements import METRICS, Fields, measurement_of
from .missing import UNHASHED_WEIGHTS, signature_of

RECORD_FIELDS = "format job enrolled status cause step train_seconds protocols measurements provenance"
JOB_FIELDS = "matrix variant label order selection setting cell budget steps source plugins claims eval data model"
MAX_POINTS = 1000  # today's limit on `eval.points`


class Format1Record(Record):
    """Today's record of a cell in format 1, with what else its file held. Only today's fields are ever written."""

    snapshots: dict[int, Snapshot] = Field(exclude=True)  # by step
    points: list[Point] = Field(exclude=True)  # all of them, in order
    train_seconds: float = Field(exclude=True)
    plan: Plan = Field(exclude=True)  # of this cell alone
    planned_at: float = Field(exclude=True)
    is_selection_seed: bool = Field(exclude=True)
    evaluations: list[Eval] = Field(exclude=True)  # the plan's, then each under which the budget was measured in full


def _row(job: Fields, evaluation: Eval, corpus: Corpus) -> Row:
    options = job["cell"]["options"]
    in_label = Selector.parse(job["label"]).options  # the label omits the builder's defaults, as today's cell does
    not_defaults = {key: value for key, value in options.items() if key in in_label}
    cell = Cell.model_validate(job["cell"] | {"options": not_defaults, "seed": 0})
    truncations = []
    if job["variant"] in evaluation.truncate:
        truncations = [f"jacobian {keep:g}" for keep in evaluation.keep]
        if corpus.facts.is_points:
            truncations.append("support")
    return Row(
        variant=job["variant"],
        label=job["label"],
        order=job["order"],
        truncations=tuple(truncations),
        candidates=(Candidate(cell=cell, model=job["model"], steps=job["steps"], options=options),),
    )


def _plan(job: Fields) -> Plan:
    """Return a plan that asks for this one cell."""
    corpus = Corpus(source=job["source"], facts=job["data"])
    extractors = [job["eval"]["extractor"]]
    points = min(job["eval"]["points"], MAX_POINTS)
    evaluation = Eval.model_validate(job["eval"] | {"extractor": extractors, "points": points})
    return Plan(
        matrix=job["matrix"],
        file=None,
        content=None,
        study="",
        setting=job["setting"],
        budget=job["budget"],
        data=(corpus,),
        rows=(_row(job, evaluation, corpus),),
        seeds=(job["cell"]["seed"],),
        looks=(1,),
        selection_seeds=(),
        select_on="fd",
        tune={},
        sweep={},
        claims=job["claims"],
        eval=evaluation,
        metrics=METRICS,
        plugins=job["plugins"],
    )


def _protocol(entry: Fields, fields: Fields) -> Protocol:
    """Return the protocol of one entry of a record's measurements."""
    return Protocol(**fields["protocols"][entry["protocol"]])


def _points(fields: Fields) -> list[Point]:
    by_step: dict[int, Point] = {}
    for entry in fields["measurements"]:
        point = by_step.setdefault(entry["step"], Point(step=entry["step"], train_seconds=entry["train_seconds"]))
        point.add(measurement_of(entry["scores"], _protocol(entry, fields), entry["truncation"], entry["final"]))
    return [by_step[step] for step in sorted(by_step)]


def _snapshots(fields: Fields, cell: Cell, points: list[Point]) -> dict[int, Snapshot]:
    """Return a snapshot for each step that was measured as a budget."""
    snapshots = {}
    for step in {entry["step"] for entry in fields["measurements"] if entry["final"]}:
        curve = [point for point in points if point.step <= step]
        snapshots[step] = Snapshot(cell=cell.digest(), weights=UNHASHED_WEIGHTS, curve=curve)
    return snapshots


def _evaluations(fields: Fields, latest: Eval, steps: int) -> list[Eval]:
    evaluations = [latest]
    for entry in fields["measurements"]:
        if entry["final"] and entry["step"] == steps:
            protocol = _protocol(entry, fields)
            evaluation = latest.replace(
                extractor=(protocol.extractor,), samples=protocol.samples, mse=protocol.mse, margin=protocol.margin
            )
            evaluations.append(evaluation)
    return evaluations


def _converted(fields: Fields, cell_folder: Path) -> Format1Record:
    points = _points(fields)
    plan = paths.absolute(_plan(fields["job"]), cell_folder)
    row = plan.rows[0]
    job = plan.job(row, row.candidates[0], plan.seeds[0])
    snapshots = _snapshots(fields, job.cell, points)
    last_snapshot = max(snapshots, default=0)
    divergence = None
    if fields["status"] == "diverged":  # its step was not stored, but it lies within this budget
        divergence = Divergence(step=job.steps, cause=fields["cause"])
    return Format1Record(
        job=job,
        signature=signature_of(fields["job"]["cell"]),
        step=fields["step"],
        curve=[point for point in points if point.step > last_snapshot],
        divergence=divergence,
        failure=fields["cause"] if fields["status"] == "failed" else None,
        provenance=fields["provenance"],
        snapshots=snapshots,
        points=points,
        train_seconds=fields["train_seconds"],
        plan=plan,
        planned_at=fields["enrolled"],
        is_selection_seed=fields["job"]["selection"],
        evaluations=_evaluations(fields, plan.eval, job.steps),
    )


def read_record(fields: Fields, path: Path) -> Format1Record:
    """Return the record with these fields, which were read from `path`."""
    try:
        record = _converted(fields, path.parent)
    except ValidationError as error:
        raise encoding.invalid(error, path) from None
    except (KeyError, TypeError, AttributeError):
        raise Damaged(f"{path} is damaged") from None
    unknown = (fields.keys() - RECORD_FIELDS.split()) | (fields["job"].keys() - JOB_FIELDS.split())
    if unknown:
        raise encoding.from_newer_release(path, f"a field '{min(unknown)}' that is unknown here")
    return record
