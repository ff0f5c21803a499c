"""`batch`: convert and check a whole zoo."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from tensorferry.api.toolkits import checked_toolkit
from tensorferry.errors import BadInput
from tensorferry.files import remove_stages
from tensorferry.flags import PathLike, listed, names
from tensorferry.formats import Formats, Target
from tensorferry.zoo.cluster import run_on_cluster
from tensorferry.zoo.discovery import find_models
from tensorferry.zoo.jobs import Job, Outcome
from tensorferry.zoo.journal import Journal
from tensorferry.zoo.reports import Zoo, rank_blocking_ops, write_reports
from tensorferry.zoo.settings import PARAMETERS, read_settings
from tensorferry.zoo.workers import run_here

# The keywords of `convert`. Reading them from it would load NumPy here, and so delay the start of the workers.
_OF_ALL_TARGETS = PARAMETERS | {"plugins", "trust", "report", "reproducer"}


def batch(
    folders: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    to: str | Sequence[str] = "tosa",
    settings: PathLike | None = None,
    jobs: int | None = None,
    timeout: float = 600,
    scheduler: str | None = None,
    progress: Callable[[Outcome, int], object] | None = None,
    **options: Any,
) -> Zoo:
    """Convert every model under `folders` into `output`, where the reports go too. A failure costs only one model.

    `options` are those of `convert`, for all models; the TOML file `settings` has those of single ones. `progress` is
    called with each outcome and the number that there will be.
    """
    start, folder = time.perf_counter(), Path(output).absolute()
    # Paths are made absolute, since a worker may have another working folder.
    given = map(os.fspath, listed(options.get("plugins", ())))
    options["plugins"] = [os.path.abspath(each) if each.endswith(".py") else each for each in given]
    # A mistake that would fail every job is reported once, before any job starts.
    if not isinstance(options.get("data"), str | os.PathLike | None):
        raise BadInput("for batch, `data` must be the path of a file or a folder", "save the samples in a .npz")
    formats = checked_toolkit(options["plugins"], options.get("disable", ()), options.get("enable", ())).formats
    targets = [formats.target(name) for name in dict.fromkeys(names(listed(to)) or [""])]
    formats.checked(targets, {name: value for name, value in options.items() if name not in _OF_ALL_TARGETS})
    models = find_models(list(map(Path, listed(folders))), folder, formats)
    own = {} if settings is None else read_settings(Path(settings), models, formats)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot make the folder {str(output)!r}: {error.strerror}") from error
    journal = Journal(folder)
    work = [
        Job(
            name,
            model.path,
            model.files,
            target.name,
            folder,
            name + target.suffixes[0],
            _taken_by(target, formats, options | own.get(name, {})),
            journal.earlier.get((name, target.name)),
        )
        for name, model in sorted(models.items(), key=lambda each: -each[1].size)  # largest first, to finish sooner
        if not own.get(name, {}).pop("skip", False)
        for target in targets
    ]
    running = run_on_cluster(work, scheduler, timeout) if scheduler else run_here(work, jobs or _cores(), timeout)
    outcomes = []
    try:
        with closing(running):
            for outcome in running:
                journal.add(outcome)
                outcomes.append(outcome)
                if progress:
                    progress(outcome, len(work))
    finally:
        remove_stages({(folder / job.output).parent for job in work})
    journal.remove_receipts()
    outcomes.sort(key=lambda outcome: (outcome.model, targets.index(formats.target(outcome.target))))
    zoo = Zoo(os.fspath(output), outcomes, rank_blocking_ops(outcomes), round(time.perf_counter() - start, 3))
    write_reports(zoo)
    return zoo


def _taken_by(target: Target, formats: Formats, options: dict[str, Any]) -> dict[str, Any]:
    """Drop the options that belong to other targets. One run, or one settings file, may serve several."""
    of_some = formats.options
    return {name: value for name, value in options.items() if name not in of_some or target.takes(name, value)}


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
