"""Dividing a plan's cells among runners that cannot see each other."""

import re
from typing import NamedTuple, Self

from bench.experiment.schedule import stages
from bench.spec import Job, Plan
from bench.store import Result
from bench.system.errors import InputError


def _cost(jobs: list[Job]) -> float:
    return jobs[0].cost(jobs[0].steps)


class Shard(NamedTuple):
    number: int  # from 0
    shards: int

    @classmethod
    def parse(cls, text: str | None) -> Self:
        """Read `I/N`. Shard N/N is shard 0/N, so counting from 0 or from 1 covers every cell."""
        match = re.fullmatch(r"(\d+)/([1-9]\d*)", text or "1/1")
        if not match or int(match[1]) > int(match[2]):
            raise InputError(f"--shard must be I/N with I from 1 to N, not '{text}'")
        shards = int(match[2])
        return cls((int(match[1]) - 1) % shards, shards)

    def cells(self, plan: Plan) -> set[str]:
        """Return the hashes of this shard's cells.

        Within each stage they are dealt in turn, the longest first. That depends on no result, so all shards agree.
        """
        owners: dict[str, int] = {}
        turn = 0
        for stage in stages(plan):
            for jobs in sorted(stage.jobs, key=_cost, reverse=True):
                undealt = [cell for cell in (job.cell.digest() for job in jobs) if cell not in owners]
                if undealt:
                    owners |= dict.fromkeys(undealt, turn % self.shards)
                    turn += 1
        return {cell for cell, owner in owners.items() if owner == self.number}

    def of(self, results: list[Result], plan: Plan) -> list[Result]:
        """Return the results whose cells are this shard's."""
        if self.shards == 1:
            return results
        cells = self.cells(plan)
        return [result for result in results if result.job.cell.digest() in cells]
