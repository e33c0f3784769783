"""A cell's generator, for notebooks and for handing on."""

import io
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from bench import store
from bench.building import plugins
from bench.building.networks import build_job
from bench.data.writing import class_folders
from bench.launch.measuring import sampler_of
from bench.spec import digest
from bench.store import checkpoints
from bench.system.console import log, progress_bars
from bench.system.devices import arithmetic, default_device, seeded
from bench.system.errors import InputError, unknown
from bench.system.files import check_absent, write_new

MAX_SAMPLES = 1_000_000
UNFINISHED = ".unfinished"


def _why_no_weights(result: store.Result) -> str:
    """Return why a cell has no generator to sample from, and what to do about it."""
    if result.status == "diverged":
        return f"its training diverged ({result.cause}); choose another cell"
    if result.status == "failed":
        return f"it failed ({result.cause}); mend that, and `bench run` tries it again"
    if result.status == "running":
        return "it is still training, and has yet to write one; try again later"
    if result.snapshot:
        return "its weights were removed, or left out by `bench pack`; train it with `bench run` in another --out"
    return "it is unfinished; train it with the `bench run` that began it"


def _weights(result: store.Result, any_step: bool) -> checkpoints.Weights:
    """Return the generator to sample from, or say why the cell has none."""
    job, folder = result.job, result.folder
    if job.files:
        raise InputError(
            f"{job.title} has no generator, since it was scored from {job.files.path_of(result.seed)}; "
            "use those samples, or choose a cell that was trained here"
        )
    checkpoints.check_owner(folder, job)
    try:
        weights = checkpoints.weights_to_sample(result, any_step)
    except store.Damaged as damage:
        raise InputError(f"{damage}; remove it, and running its matrix again rebuilds it") from None
    if weights is None:
        lack = f"{folder.path} has no checkpoint or snapshot of step {job.steps:,}"
        raise InputError(f"{lack}: {_why_no_weights(result)}")
    step = weights.snapshot.final.step
    if step < job.steps:
        log(f"{job.title} has not finished training: this is its checkpoint at step {step:,} of {job.steps:,}.")
    return weights


class TrainedGenerator:
    """`network(z, y)` is the frozen module itself, with z of shape (M, B, L) and y of shape (M, B)."""

    def __init__(self, path: Path, step: int | None = None, trust_plugins: bool = False) -> None:
        result = store.open_cell(path, step)
        self.job, weights = result.job, _weights(result, any_step=step is None)
        assert result.record
        with plugins.loaded(self.job.plugins if self.job.cell.code else (), trust_plugins):
            gan = build_job(self.job)
        self._sampler = sampler_of(weights, gan, self.job, result.record.signature, default_device())
        self.network, self.classes = self._sampler.network, self.job.data.facts.classes
        self.step = weights.snapshot.final.step

    def require_classes(self) -> None:
        if not self.job.model.follows_classes:
            raise InputError(f"{self.job.label} is not conditional, so its samples have no classes")

    def draw(self, count: int | None = None, seed: int | None = None) -> tuple[Tensor, Tensor]:
        """Latents (N, L), and class or member indices (N,). By default, those of the samples that were scored."""
        count = self.job.protocol.samples if count is None else count
        if not 1 <= count <= MAX_SAMPLES:
            raise InputError(f"the count must be from 1 to {MAX_SAMPLES:,}, not {count}")
        return self._sampler.draw(count, self.job.sample_seed if seed is None else seed)

    def sample(
        self, count: int | None = None, seed: int | None = None, of_class: str | Sequence[str] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """uint8 images (N, H, W, C), and the class drawn for each. By default, the very samples that were scored."""
        z, y = self.draw(count, seed)
        names = [of_class] if isinstance(of_class, str) else list(dict.fromkeys(of_class or ()))
        for offset, name in enumerate(names):
            self.require_classes()
            if name not in self.classes:
                raise unknown("class", name, self.classes)
            y[offset :: len(names)] = self.classes.index(name)
        seed = self.job.sample_seed if seed is None else seed
        with arithmetic(tf32=False, threads=self.job.cell.train.threads), seeded(seed, self._sampler.device):
            return self._sampler.render(z, y), y.numpy()

    def save_samples(
        self, out: Path, count: int | None, seed: int | None, by_class: bool, of_class: Sequence[str]
    ) -> int:
        """To an `.npz` file or a folder of PNGs. Returns how many were written."""
        as_array, points = out.suffix.lower() == ".npz", self.job.data.facts.is_points
        mark = out / f"{UNFINISHED}-{digest(self.job.cell.digest(), self.step, count, seed, by_class, of_class)}"
        is_empty_folder = out.is_dir() and not any(out.iterdir())
        if as_array or not (is_empty_folder or mark.exists()):  # or other samples there would be scored with these
            check_absent(out)
        if by_class:
            self.require_classes()
        if points and not as_array:
            raise InputError("2-D points cannot be PNGs; give --out a name that ends in .npz")
        images, labels = self.sample(count, seed, of_class)
        if as_array:
            arrays = {"points": images.reshape(-1, 2)} if points else {"images": images}
            if self.job.model.follows_classes:
                arrays["labels"] = np.array(self.classes)[labels]
            np.savez_compressed(content := io.BytesIO(), allow_pickle=False, **arrays)
            write_new(out, content.getbuffer())
            return len(images)
        folders = class_folders(self.classes)
        out.mkdir(parents=True, exist_ok=True)
        mark.touch()  # so that this very command may finish what it began
        with progress_bars() as bars:
            for i in bars.track(range(len(images)), description="Writing PNGs"):
                folder = out / folders[labels[i]] if by_class else out
                folder.mkdir(exist_ok=True)
                Image.fromarray(images[i].squeeze()).save(folder / f"{i:06}.png")
        mark.unlink()
        return len(images)

    def export(self, out: Path) -> Path:
        """As a `torch.export` program, and beside it a JSON file of what drawing from it needs. Returns that file."""
        from .export import exported

        if out.suffix != ".pt2":
            raise InputError(f"{out} must end in .pt2, as torch.export asks")
        check_absent(out)
        job, sampler = self.job, self._sampler
        facts = {"label": job.label, "seed": job.cell.seed, "step": self.step, "latents": sampler.latents}
        facts |= {"shape": job.data.facts.shape, "range": None if job.data.facts.is_points else [-1, 1]}
        facts |= {"classes": self.classes if job.model.follows_classes else None, "pi": sampler.pi.tolist()}
        text, beside = json.dumps(facts, indent=1, ensure_ascii=False).encode() + b"\n", out.with_suffix(".json")
        is_described = beside.is_file() and beside.read_bytes() == text
        if not is_described:
            check_absent(beside)
        program = exported(sampler.network, sampler.members, sampler.latents, len(sampler.pi))
        if not is_described:
            write_new(beside, text)
        write_new(out, program)
        return beside
