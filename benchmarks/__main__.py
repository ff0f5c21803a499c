"""Print the tables of docs/performance.md. The exit code is 1 if a goal is missed."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import click

from benchmarks import quantizing
from benchmarks.timing import Command, cost_of, median_costs
from benchmarks.tools import OURS, Peers, freeze, ours, tflite_converter

SAMPLES = Path(__file__).parents[1] / "models"


class Race(NamedTuple):
    """Several of our commands against one peer. The goals are the least ratios of its time and memory to ours."""

    peer_name: str
    peer: list[Command]
    entries: dict[str, tuple[list[Command], float, float]]


def races(models: Path, peers: Peers) -> Iterator[Race]:
    small, small_lite, large_lite = SAMPLES / "digits", SAMPLES / "digits_int8.tflite", models / "ResNet50.tflite"
    for model in small, models / "ResNet50", models / "EfficientNetB0":
        name = f"{model.name} SavedModel"
        for peer_name, peer, target, out in (
            ("TFLiteConverter, Arm", peers.tensorflow_route(model), "TOSA", "out.mlir"),
            ("tf2onnx", peers.tf2onnx(model), "ONNX", "out.onnx"),
        ):
            plain, checked = (ours(model, out), 15, 4), (ours(model, out, check=True), 4, 1)
            yield Race(peer_name, peer, {f"{name} to {target}": plain, f"{name} to {target}, with the check": checked})
        yield Race(
            "TFLiteConverter", tflite_converter(model), {f"{name} to .tflite": (ours(model, "out.tflite"), 15, 4)}
        )
        yield Race("TensorFlow's freezing", freeze(model), {f"{name} to GraphDef": (ours(model, "out.pb"), 15, 4)})
        if model is not small:
            yield Race("OpenVINO", peers.openvino(model), {f"{name} to ONNX": (ours(model, "out.onnx"), 1.5, 1)})
    # TFLiteConverter fails on the JAX export, so it gets the same model from Keras's TensorFlow backend.
    for kind, suffix, peer_suffix in ("Keras file", ".keras", ".keras"), ("JAX export", "_jax", ""):
        model, peer = models / f"EfficientNetB0{suffix}", tflite_converter(models / f"EfficientNetB0{peer_suffix}")
        name = f"EfficientNetB0 {kind} to .tflite"
        plain, checked = (ours(model, "out.tflite"), 15, 1), (ours(model, "out.tflite", check=True), 4, 1)
        yield Race("TFLiteConverter", peer, {name: plain, f"{name}, with the check": checked})
    plain, checked = (ours(small_lite, "out.onnx"), 15, 3), (ours(small_lite, "out.onnx", check=True), 4, 1)
    name = "digits .tflite to ONNX"
    yield Race("tf2onnx", peers.tf2onnx(small_lite), {name: plain, f"{name}, with the check": checked})
    yield Race("Arm", peers.arm(large_lite), {"100 MB .tflite to TOSA": (ours(large_lite, "out.mlir"), 2, 2)})
    binary = {"100 MB .tflite to binary TOSA": (ours(large_lite, "out.tosa"), 2, 2)}
    yield Race("Arm, as bytecode", peers.arm(large_lite, "out.mlirbc"), binary)
    yield Race("Arm", peers.arm(small_lite), {"digits .tflite to TOSA": (ours(small_lite, "out.mlir"), 1 / 3, 0)})
    zoo = sorted((models / "zoo").iterdir())
    batch = [[OURS, "batch", models / "zoo", "-o", "out", "--no-verify"]]
    loop = [command for model in zoo for command in peers.arm(model, f"{model.stem}.mlir")]
    yield Race("Arm in a loop", loop, {f"zoo of {len(zoo)} .tflite files to TOSA": (batch, 2, 0)})
    bare = [[sys.executable, "-c", "import numpy"]]
    yield Race("`import numpy`", bare, {"digits .tflite to TOSA": (ours(small_lite, "out.mlir"), 0.5, 0)})
    yield Race("`import click`", [[sys.executable, "-c", "import click"]], {"`--help`": ([[OURS, "--help"]], 0, 0)})


class Table:
    def __init__(self) -> None:
        self.missed = 0

    def start(self, *columns: str) -> None:
        print()
        self.row(columns)
        self.row(["---"] * len(columns))

    def row(self, cells: Sequence[object]) -> None:
        print(f"| {' | '.join(map(str, cells))} |", flush=True)

    def ratio(self, value: float, goal: float, *, at_most: bool = False) -> str:
        short = bool(goal) and (value > goal if at_most else value < goal)
        self.missed += short
        return f"{value:.3g}x" + (f" ({'**short** of' if short else 'goal'} {goal:.3g})" if goal else "")


@click.command()
@click.option("--models", type=click.Path(path_type=Path, resolve_path=True), required=True)
@click.option("--peers", "peers_folder", type=click.Path(path_type=Path, resolve_path=True), required=True)
@click.option("--runs", default=3)
@click.option("--only", default="", help="A pattern for rows, or scaling, memory, quantizing, quality, npu, latency.")
def main(models: Path, peers_folder: Path, runs: int, only: str) -> None:
    table, peers = Table(), Peers(peers_folder)
    table.start("Work", "Peer", "Ours", "Peer's", "Faster by", "Smaller by")
    for peer_name, peer, entries in races(models, peers):
        if chosen := {name: entry for name, entry in entries.items() if re.search(only, f"{name} {peer_name}")}:
            theirs, *costs = median_costs([peer, *(commands for commands, _, _ in chosen.values())], runs)
            for (name, (_, faster, smaller)), cost in zip(chosen.items(), costs):
                ratios = (
                    table.ratio(theirs.seconds / cost.seconds, faster),
                    table.ratio(theirs.megabytes / cost.megabytes, smaller),
                )
                table.row([name, peer_name, cost, theirs, *ratios])

    if re.search(only, "scaling"):
        table.start("Chain of small ops", "10,000", "100,000", "Slower by")
        for source in "pb", "tflite":
            for target in "mlir", "onnx", "pb":
                short, long = median_costs(
                    [ours(models / f"chain{n}.{source}", f"out.{target}") for n in (10_000, 100_000)], runs
                )
                table.row(
                    [
                        f".{source} to .{target}",
                        short,
                        long,
                        table.ratio(long.seconds / short.seconds, 12, at_most=True),
                    ]
                )

    if re.search(only, "memory"):
        table.start("Transformer SavedModel", "Weights", "Ours", "Memory over weights")
        weights = sum(path.stat().st_size for path in (models / "transformer/variables").iterdir()) / 1e6
        for target in "mlir", "tosa", "onnx", "pb":
            cost = cost_of(ours(models / "transformer", f"out.{target}"))
            table.row(
                [f"to .{target}", f"{weights:.0f} MB", cost, table.ratio(cost.megabytes / weights, 1.5, at_most=True)]
            )

    if re.search(only, "quantizing"):
        table.start("Quantizing", "Our error", "TFLiteConverter's", "Ratio", "Ours", "Peer's", "Faster by")
        for name, error, peer_error, cost, theirs in quantizing.results(models / "trained", runs):
            ratio = table.ratio(error / peer_error, 0.5 if error >= 1 else 0, at_most=True)
            faster = table.ratio(theirs.seconds / cost.seconds, 2)
            table.row([name, f"{error:.2f} steps", f"{peer_error:.2f} steps", ratio, cost, theirs, faster])

    if re.search(only, "quality"):
        from benchmarks import quality  # only now, since a child's peak memory counts that of the process that forks it

        table.start("Result", "Ours", "Peer's", "Ratio")
        for row in quality.rows(models, peers):
            table.row(row)

    if re.search(only, "npu"):
        from benchmarks import npu

        table.start("Cycles over Vela's direct route", *(f"{dtype}, {name}" for dtype, name in npu.COLUMNS))
        for row in npu.rows():
            table.row(row)

    if re.search(only, "latency"):
        from benchmarks import latency

        table.start("Model in ONNX Runtime", "Ours", "tf2onnx's", "Share of its time")
        shares = []
        for name, mine, other, goal in latency.rows(models, peers):
            shares.append(mine / other)
            table.row([name, f"{mine:.3g} ms", f"{other:.3g} ms", table.ratio(shares[-1], goal, at_most=True)])
        table.row(["geometric mean", "", "", table.ratio(geometric_mean(shares), latency.MEAN_GOAL, at_most=True)])
    sys.exit(table.missed > 0)


main()
