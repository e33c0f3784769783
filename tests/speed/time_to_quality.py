"""`scripts/speed -k quality`: runs `quality.py`'s races, prints their ratios, and draws distance against seconds."""

import argparse
import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import torch
from matplotlib.figure import Figure
from tabulate import tabulate

from bench.system.devices import default_device, device_name
from bench.system.errors import InputError
from tests.speed.quality import JUDGE, MODELS, SECOND_JUDGE, Race, run

TITLES = {
    "wgan": "single GAN",
    "projection_cgan": "projection cGAN",
    "shared_critic_ensemble": "shared-critic ensemble",
}
SIDES = {"plain": ("plain loop", "#999999"), "photos": ("photos recipe", "#0072B2"), "fast": ("train=fast", "#D55E00")}


def mean(points, key, **where):
    """Return the geometric mean of a value over the points that match."""
    return geometric_mean(point[key] for point in points if where.items() <= point.items())


def summary(points):
    """Return each model's distances, and those of `fast` over the final ones of `photos`."""
    rows = []
    for where in [*({"model": model} for model in MODELS), {}]:
        photos, fast = ({**where, "side": side, "share": 1.0} for side in ("photos", "fast"))
        at_a_third = fast | {"share": 1 / 3}
        distance = mean(points, JUDGE, **photos)
        rows.append(
            {
                "model": TITLES.get(where.get("model"), "geometric mean"),
                "seconds": mean(points, "seconds", **photos),
                "plain loop": mean(points, JUDGE, **photos | {"side": "plain"}),
                "photos": distance,
                "fast": mean(points, JUDGE, **fast),
                "ratio": mean(points, JUDGE, **fast) / distance,
                "ratio in a third of the time": mean(points, JUDGE, **at_a_third) / distance,
                "DINOv2 ratio": mean(points, SECOND_JUDGE, **fast) / mean(points, SECOND_JUDGE, **photos),
            }
        )
    return rows


def draw(points, pictures, path):
    figure = Figure(figsize=(11, 5), layout="constrained")
    curves, strips = figure.subplots(2, len(MODELS), sharey="row", height_ratios=[3, 1])
    for model, axes, strip in zip(MODELS, curves, strips, strict=True):
        for side, (label, colour) in SIDES.items():
            own = [point for point in points if (point["model"], point["side"]) == (model, side)]
            shares = sorted({point["share"] for point in own})
            seconds = [mean(own, "seconds", share=share) for share in shares]
            axes.plot(seconds, [mean(own, JUDGE, share=share) for share in shares], color=colour, label=label)
            axes.scatter([point["seconds"] for point in own], [point[JUDGE] for point in own], 9, colour)
        axes.axhline(mean(points, JUDGE, model=model, side="photos", share=1.0), color="#0072B2", ls=":", lw=1)
        axes.set(title=TITLES[model], xlabel="training seconds", xlim=(0, None))
        rows = [np.hstack(pictures[model][side][:8]) for side in ("photos", "fast")]
        strip.imshow(np.vstack(rows).squeeze(), cmap="gray")
        side = len(rows[0])
        strip.set(xticks=[], yticks=[side / 2, 3 * side / 2], yticklabels=["photos", "fast"])
    curves[0].set(ylabel="Fréchet distance (ResNet-18)", ylim=(0, None))
    curves[0].legend(frameon=False)
    figure.savefig(path, dpi=110)


def main(arguments):
    parser = argparse.ArgumentParser("scripts/speed -k quality", description=__doc__)
    parser.add_argument("overrides", nargs="*", help="of tests/speed/quality.yaml, such as data=folder data.path=DIR")
    parser.add_argument("-k", choices=["quality"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[3000, 3001, 3002])
    parser.add_argument("--workers", type=int, default=1 if torch.cuda.is_available() else min(9, os.cpu_count()))
    parser.add_argument("--figure", type=Path, default=Path("results/time-to-quality.png"))
    parser.add_argument("--json", action="store_true")
    options = parser.parse_intermixed_args(arguments)

    overrides, first_seed = tuple(options.overrides), options.seeds[0]
    races = [Race(model, seed, overrides, seed == first_seed) for seed in options.seeds for model in MODELS]
    with ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn")) as pool:
        try:
            outcomes = list(pool.map(run, races))
        except InputError as error:
            parser.error(str(error))
    points = [point for own, _ in outcomes for point in own]
    pictures = {race.model: own for race, (_, own) in zip(races, outcomes, strict=True) if race.seed == first_seed}
    options.figure.parent.mkdir(parents=True, exist_ok=True)
    draw(points, pictures, options.figure)

    precision = next(point["precision"] for point in points if point["side"] == "fast")
    device = f"{device_name(default_device())}, torch {torch.__version__}; fast trained in {precision}"
    if options.json:
        print(json.dumps({"device": device, "summary": summary(points), "points": points}, indent=1))
    else:
        table = tabulate(summary(points), "keys", tablefmt="pipe", floatfmt=".3g")
        print(f"{device}\n\n{table}\n\nThe figure is {options.figure}.")
    return 0
