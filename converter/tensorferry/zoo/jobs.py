"""One model to one target: what a worker is asked, and what it answers."""

from __future__ import annotations

import hashlib
import time
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import tensorferry
from tensorferry.errors import Blocker, CannotConvert, TensorferryError
from tensorferry.faults import Fault, explained

# Each status, and the exit code that `convert` has for it.
EXIT_CODES = {
    "converted": 0,
    "differs": 1,
    "invalid": 2,
    "crashed": 2,
    "timed out": 2,
    "refused": 3,
    "unchecked": 4,
    "bug": 70,
}
_BY_CODE = {1: "differs", 2: "invalid", 3: "refused", 4: "unchecked"}
_REPEATABLE = ("converted", "differs", "invalid", "refused")  # the same job would end the same way


class Outcome(NamedTuple):
    """`output` is relative to the results' folder. `stamp` stands for all that the outcome depends on."""

    model: str
    target: str
    status: str
    message: str = ""
    output: str | None = None
    checked: bool = False
    seconds: float = 0
    ops: int | None = None
    blockers: tuple[Blocker, ...] = ()
    notes: tuple[str, ...] = ()
    reused: bool = False
    stamp: str = ""


class Job(NamedTuple):
    model: str
    source: Path
    files: list[Path]  # all that make up the model
    target: str
    folder: Path
    output: str
    options: dict[str, Any]
    earlier: Outcome | None

    def ended(self, status: str, message: str = "", **details: Any) -> Outcome:
        return Outcome(self.model, self.target, status, message, **details)


def _files_in(path: Path) -> list[Path]:
    return sorted(file for file in (path, *path.rglob("*")) if file.is_file())


def _files_of_plugin(plugin: str) -> list[Path]:
    """A plugin is a file, a module or a package. One that is missing has no files, and loading it says so."""
    if plugin.endswith(".py"):
        return _files_in(Path(plugin))
    if (spec := find_spec(plugin)) is None:
        return []
    places = spec.submodule_search_locations or [spec.origin or plugin]
    return [file for place in places for file in _files_in(Path(place)) if file.suffix == ".py"]


def _digest(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(ascii(path.name).encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _stamp(job: Job, contents: str) -> str:
    """A hash of our version, the options, the input files and the output on disk. A job is redone if it changes."""
    output = job.folder / job.output
    paths = [*_files_in(output), *_files_in(output.with_name(f"{output.name}.data"))]
    written = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    facts = (tensorferry.__version__, job.target, sorted(job.options.items()), contents, written)
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def run_job(job: Job) -> Outcome:
    start = time.perf_counter()
    try:
        data = _files_in(Path(job.options["data"])) if job.options.get("data") else []
        contents = _digest([*job.files, *data, *chain(*map(_files_of_plugin, job.options.get("plugins", ())))])
        if job.earlier and job.earlier.status in _REPEATABLE and job.earlier.stamp == _stamp(job, contents):
            return job.earlier._replace(reused=True)
        outcome = _convert(job)._replace(stamp=_stamp(job, contents))
    except Exception as error:  # it costs this model, and the run goes on
        told = explained(error)
        outcome = job.ended("bug" if isinstance(told, Fault) else "crashed", str(told))
    return outcome._replace(seconds=round(time.perf_counter() - start, 3))


def _convert(job: Job) -> Outcome:
    output = job.folder / job.output
    output.parent.mkdir(parents=True, exist_ok=True)
    try:
        result = tensorferry.convert(job.source, output, to=job.target, **job.options)
    except TensorferryError as error:
        if isinstance(error.__cause__, OSError):  # such as a full disk, which is worth another try
            raise error.__cause__ from None
        blockers = error.blockers if isinstance(error, CannotConvert) else ()
        return job.ended(_BY_CODE[error.exit_code], str(error).replace(str(job.source), job.model), blockers=blockers)
    details: dict[str, Any] = {
        "output": job.output,
        "ops": sum(result.target_ops.values()),
        "notes": tuple(result.notes),
    }
    if result.check and result.check.status == "not run":
        return job.ended("unchecked", result.check.reason, **details)
    return job.ended("converted", checked=result.check is not None, **details)
