"""The answers, from whatever the steps have written so far."""

import json
from contextlib import suppress

from tests.gpu_check.trials import ENSEMBLE, PATHS, SINGLE

UNKNOWN = "not measured"
REHEARSAL = "A REHEARSAL at a tiny size on the CPU: no figure here says anything about a GPU."


def _lines(folder, step):
    path = folder / f"{step}.out"
    return path.read_text().splitlines() if path.exists() else []


def _values(texts):
    """A step that was stopped may have left half of one."""
    for text in texts:
        with suppress(json.JSONDecodeError):
            yield json.loads(text)


def _format_timings(trials):
    for variant, target in ((ENSEMBLE, 40), (SINGLE, 8)):
        trial = trials.get(("paper", variant))
        speed_up = f"{trial['plain'] / trial['triton']:.1f}×" if trial else UNKNOWN
        yield f"- {variant} against the plain loop (target {target}×): {speed_up}"
    yield "\nMilliseconds for a step. The plain loop runs in TF32, with cuDNN's autotuning.\n"
    yield "| size | variant | default kernels | default | PyTorch kernels | plain loop | speed-up |"
    yield "|---|---|---|--:|--:|--:|--:|"
    for (size, variant), trial in sorted(trials.items()):
        times = " | ".join(f"{trial[path] * 1e3:,.2f}" for path in PATHS)
        kernels = f"{trial['kernels']}, {trial['precision']}"
        yield f"| {size} | {variant} | {kernels} | {times} | {trial['plain'] / trial['triton']:.1f}× |"


def _format_projection(folder, trials):
    """Return the hours for one seed on one worker: the dry run's cells at the trials' speed, and their evaluation."""
    cells, estimates = (next(_values(["".join(_lines(folder, step))]), []) for step in ("plan", "estimate"))
    estimates = {estimate["variant"]: estimate for estimate in estimates}
    if not cells or any(cell["variant"] not in estimates or ("paper", cell["variant"]) not in trials for cell in cells):
        return UNKNOWN
    training = compilation = 0
    evaluation = sum(estimate["preparation_seconds"] for estimate in estimates.values())
    for cell in cells:
        trial = trials["paper", cell["variant"]]
        training += trial["triton"] * cell["images"] / trial["images_per_step"]
        compilation += trial["compile_seconds"]
        evaluation += estimates[cell["variant"]]["eval_seconds"]
    hours = (seconds / 3600 for seconds in (training + evaluation + compilation, training, evaluation, compilation))
    return "{:.2f} h ({:.2f} h of training, {:.2f} h of evaluation, {:.2f} h of compilation)".format(*hours)


def summary(folder, outcomes, rehearse):
    """`outcomes` has a line for each step that has ended."""
    lines = ["# GPU check", "", *[REHEARSAL] * rehearse]
    for machine in _values(_lines(folder, "machine")):
        lines.append("{device}, Python {python}, torch {torch}.".format(**machine))
        if missing := [name for name, version in machine["packages"].items() if version is None]:
            lines.append(f"Not installed: {', '.join(missing)}.")
    lines += ["Steps are timed on noise.", *_lines(folder, "inputs"), "", "## Steps that ended", ""]
    lines += [f"- {name}: {outcome}" for name, outcome in outcomes.items()]
    trials = {(trial["size"], trial["variant"]): trial for trial in _values(_lines(folder, "trials"))}
    projection = f"- A seed of `paper` on one worker, projected (target 1 h): {_format_projection(folder, trials)}"
    lines += ["", "## Answers", "", projection, *_format_timings(trials)]
    return "\n".join(lines) + "\n"
