"""Bars on a terminal, and a line for each finished cell everywhere."""

import time

from rich.progress import Progress, TaskID

from bench.spec import Task
from bench.system.console import duration, log


def _cost_from(task: Task, step: int) -> float:
    """Return the cost of training a task from this step to its budget. Even measuring alone costs something."""
    return max(1.0, task.job.cost(task.job.steps) - task.job.cost(step))


class Tracker:
    """The progress of one round. Each of its tasks is in a folder of its own, which is the key of these tables."""

    def __init__(self, tasks: list[tuple[Task, int]], bars: Progress) -> None:
        """Each task comes with the step that it has reached."""
        self.bars = bars
        self.started = time.monotonic()
        self.cost_left = {task.folder: _cost_from(task, step) for task, step in tasks}
        self.total_cost = sum(self.cost_left.values())
        self.overall_bar = bars.add_task(f"{len(tasks)} cells", total=self.total_cost)
        self.task_bars: dict[str, TaskID] = {}
        self.outcomes: dict[str, str] = {}
        self.causes: dict[str, str | None] = {}
        self.running_elsewhere: set[str] = set()

    def _set_cost_left(self, task: Task, cost: float) -> None:
        self.bars.advance(self.overall_bar, self.cost_left[task.folder] - cost)
        self.cost_left[task.folder] = cost

    def advance(self, task: Task, step: int) -> None:
        """Show that a task has reached a step."""
        if task.folder not in self.task_bars:
            self.task_bars[task.folder] = self.bars.add_task(task.title, total=task.job.steps, completed=step)
        self.bars.update(self.task_bars[task.folder], completed=step)
        self._set_cost_left(task, _cost_from(task, step))

    def settle(self, task: Task, status: str, cause: str | None) -> None:
        """Show how a try at a task ended. A task that is "running" elsewhere or "waiting" is not finished."""
        if task.folder in self.task_bars:
            self.bars.remove_task(self.task_bars.pop(task.folder))
        if status == "running" and task.folder not in self.running_elsewhere:
            self.running_elsewhere.add(task.folder)
            log(f"Another runner is at work on {task.title}; waiting for it.")
        if status in ("running", "waiting"):
            return

        self._set_cost_left(task, 0)
        self.outcomes[task.folder] = status
        self.causes[task.folder] = cause
        line = f"[{len(self.outcomes)}/{len(self.cost_left)}] {task.title}: {status}"
        if cause:
            line += f": {cause}"
        cost_left = sum(self.cost_left.values())
        if cost_left:
            elapsed = time.monotonic() - self.started
            seconds_left = elapsed * cost_left / (self.total_cost - cost_left)
            line += f" (about {duration(seconds_left)} left)"
        log(line)
