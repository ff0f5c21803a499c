"""What the check found."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tensorferry.text import counted


class Gap(NamedTuple):
    """How far a tensor is from the source's. For integers the unit is one step.

    `error` is the largest difference, and `wrong` the share of entries that are past their tolerance. `excess` is the
    largest ratio of a difference to its tolerance. `problem` says what is wrong if no difference can be taken.
    """

    error: float = 0.0
    allowed: float = 0.0
    wrong: float = 0.0
    excess: float = 0.0
    problem: str = ""

    @property
    def agrees(self) -> bool:
        return not self.wrong

    def __str__(self) -> str:
        if self.problem or not self.error:
            return self.problem or "equal"
        if self.allowed == math.inf:
            return f"off by up to {self.error:.3g} where rounding alone moves the source about as far"
        share = "" if self.agrees else f", in {100 * self.wrong:.3g}% of its entries"
        return f"off by up to {self.error:.3g} where {self.allowed:.3g} is allowed{share}"


class OutputGap(NamedTuple):
    name: str
    gap: Gap


class OpGap(NamedTuple):
    """One source op. `gap` is its own, when it is given the source's inputs. `drift` is the error in a whole run.

    `fused` names the ops before it that the converted model computes in one piece with it.
    """

    op: str
    name: str
    tensor: str
    gap: Gap
    drift: float
    fused: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.op} {self.name!r}"


class CheckResult(NamedTuple):
    """`ops` is empty unless inner tensors were compared. `fault` is the first of them that is wrong.

    `reproducer` is a folder with that op as a model of its own, its inputs and the source's result.
    """

    status: Literal["passed", "failed", "not run"]
    reason: str = ""
    runtimes: Sequence[str] = ()
    samples: int = 0
    outputs: Sequence[OutputGap] = ()
    ops: Sequence[OpGap] = ()
    fault: OpGap | None = None
    reproducer: str | None = None
    notes: Sequence[str] = ()
    fixed: Sequence[str] = ()  # a sentence for each input whose open sizes the converted model fixes

    @property
    def exit_code(self) -> int:
        return {"passed": 0, "failed": 1, "not run": 4}[self.status]

    def lines(self, verbose: bool = False) -> list[str]:
        """The verdict, and then what was not tried. The reasons for a pass are left out, unless `verbose`."""
        verdict, gaps = str(self.status), [gap for _, gap in self.outputs]
        if self.samples:
            error = max((gap.error for gap in gaps if not gap.problem), default=0)
            verdict += f" on {counted(self.samples, 'sample')}, {' against '.join(self.runtimes[::-1])}"
            if error or not any(gap.problem for gap in gaps):
                verdict += f": the largest error is {error:.3g}" if error else ": the outputs are equal"
        details = self.reason.splitlines() if verbose or self.status != "passed" else []
        details += [f"{name}: {gap}" for name, gap in self.outputs if verbose or not gap.agrees]
        details += self.notes
        if self.reproducer:
            details.append(f"that op alone, with its inputs, is saved in {self.reproducer}")
        return [f"check   {verdict}", *(f"        {line.strip()}" for line in details)]
