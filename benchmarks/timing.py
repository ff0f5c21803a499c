"""Whole processes, timed in turns, so that a busy moment hits every side alike."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

Command = Sequence[object]


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak resident memory of the largest process

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.megabytes:.0f} MB"


def cost_of(commands: Sequence[Command]) -> Cost:
    """Of running these one after the other in an empty folder."""
    peak = 0
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        for command in commands:
            process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode, peak = status, max(peak, usage.ru_maxrss)
            if status:
                log.seek(0)
                raise RuntimeError(f"{command} failed:\n{log.read().decode(errors='replace')[-2000:]}")
        return Cost(time.perf_counter() - start, peak * 1024 / 1e6)


def median_costs(sides: Sequence[Sequence[Command]], runs: int) -> list[Cost]:
    """Quick commands are repeated more often, for about two seconds."""
    rounds = [[cost_of(side) for side in sides]]
    while len(rounds) < max(runs, min(21, 2 / sum(cost.seconds for cost in rounds[0]))):
        rounds.append([cost_of(side) for side in sides])
    return [Cost(*map(median, zip(*costs))) for costs in zip(*rounds)]
