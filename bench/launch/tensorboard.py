"""Live curves for TensorBoard."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

import numpy as np

from bench.spec import Job
from bench.store.records import Measurement


class TensorBoardLog:
    """A cell's event files. Without a folder, it writes nothing and needs no TensorBoard."""

    def __init__(self, folder: Path | None, resumed_at: int | None = None) -> None:
        self.writer = None
        if folder is not None:
            from torch.utils.tensorboard import SummaryWriter

            # Purging hides what a killed run wrote after its last checkpoint.
            purge_step = None if resumed_at is None else resumed_at + 1
            self.writer = SummaryWriter(str(folder), purge_step=purge_step, flush_secs=10)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.writer:
            self.writer.close()

    def add_losses(self, losses: Mapping[str, float], step: int) -> None:
        """Log each loss under its name."""
        if not self.writer:
            return
        for name, value in losses.items():
            self.writer.add_scalar(f"loss/{name}", value, step)

    def add_measurement(
        self, measurement: Measurement, step: int, draw_grid: Callable[[], np.ndarray], job: Job
    ) -> None:
        """Log a measurement's metrics and a grid of samples, if the measurement continues the job's curve."""
        if not self.writer or not job.curve:
            return
        if measurement.truncation or measurement.protocol != job.curve.protocol:
            return
        for key, value in measurement.values.items():
            if isinstance(value, float):
                name = key.partition("@")[0]
                self.writer.add_scalar(f"metrics_{measurement.protocol.samples}_samples/{name}", value, step)
        if not job.data.facts.is_points:
            self.writer.add_image("samples", draw_grid(), step, dataformats="HWC")
