"""`batch`: convert and check a whole zoo."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from tensorferry.errors import BadInput, no_such
from tensorferry.files import remove_stages
from tensorferry.flags import listed, names
from tensorferry.zoo.discovery import files_of, find_models
from tensorferry.zoo.jobs import Job, Outcome
from tensorferry.zoo.journal import Journal
from tensorferry.zoo.reports import Zoo, rank_blocking_ops, write_reports
from tensorferry.zoo.workers import run_here

PathLike = str | os.PathLike[str]
SUFFIXES = {"tosa": ".mlir", "onnx": ".onnx", "graphdef": ".pb", "savedmodel": ".savedmodel"}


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
    targets = list(dict.fromkeys(names(listed(to))))
    for target in targets or [""]:
        if target not in SUFFIXES:
            raise no_such("target", target, SUFFIXES)
    models = find_models(list(map(Path, listed(folders))), folder)
    own: dict[str, dict[str, Any]] = {}
    if settings is not None:
        from tensorferry.zoo.settings import read_settings

        own = read_settings(Path(settings), models)
    options = _checked(options)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot make the folder {str(output)!r}: {error.strerror}") from error
    journal = Journal(folder)
    work = [
        Job(
            name,
            path,
            target,
            folder,
            name + SUFFIXES[target],
            options | own.get(name, {}),
            journal.earlier.get((name, target)),
        )
        for name, path in sorted(models.items(), key=lambda model: -_size(model[1]))  # so that no large one ends alone
        if not own.get(name, {}).pop("skip", False)
        for target in targets
    ]
    if scheduler:
        from tensorferry.zoo.cluster import run_on_cluster

        running = run_on_cluster(work, scheduler, timeout)
    else:
        running = run_here(work, jobs or _cores(), timeout)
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
    outcomes.sort(key=lambda outcome: (outcome.model, targets.index(outcome.target)))
    zoo = Zoo(os.fspath(output), outcomes, rank_blocking_ops(outcomes), round(time.perf_counter() - start, 3))
    write_reports(zoo)
    return zoo


def _checked(options: dict[str, Any]) -> dict[str, Any]:
    """Refuse once what every job would refuse. Paths are made absolute, since a worker may stand elsewhere."""
    given = map(os.fspath, listed(options.get("plugins", ())))
    plugins = [os.path.abspath(each) if each.endswith(".py") else each for each in given]
    if plugins or options.get("disable") or options.get("enable"):
        from tensorferry.api.catalog import check_names
        from tensorferry.api.plugins import load_plugins

        load_plugins(plugins)
        check_names(*(names(listed(options.get(each, ()))) for each in ("disable", "enable")))
    return options | {"plugins": plugins}


def _size(model: Path) -> int:
    return sum(path.stat().st_size for path in files_of(model))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
