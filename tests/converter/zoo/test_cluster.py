"""A zoo on a real Dask cluster of this machine, whose scheduler cannot import tensorferry."""

import json
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

import tensorferry
from tensorferry.zoo.journal import Journal, Receipt
from tests.converter.zoo.test_batch import INT8, MISHAPS, wait_for, write_graph
from tests.support.command import PROGRAM

LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# Each conversion leaves a line in a file.
COUNTING = """
import pathlib
from tensorferry.plugin import graph_pass

@graph_pass(before="", after="")
def count(module):
    with open(pathlib.Path(__file__).with_name("conversions"), "a") as file:
        print(module.format, file=file)
"""


class Cluster:
    def __init__(self, folder, closing):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.folder, self.closing, self.address = folder, closing, f"tcp://127.0.0.1:{port}"
        bare = "import sys; sys.modules['tensorferry'] = None; from dask.__main__ import main; main()"
        self.start(sys.executable, "-c", bare, "scheduler", "--port", str(port), *LOCAL)

    def start(self, *command, stderr=subprocess.DEVNULL):
        process = self.closing.enter_context(subprocess.Popen(command, cwd=self.folder, stderr=stderr, text=True))
        self.closing.callback(process.kill)
        return process

    def add_worker(self):
        return self.start(sys.executable, "-m", "dask", "worker", self.address, "--no-nanny", "--nthreads", "1", *LOCAL)

    def batch(self, *flags):
        command = [*PROGRAM, "batch", "zoo", "-o", "out", "--no-verify", "--scheduler", self.address, *flags]
        return self.start(*command, stderr=subprocess.PIPE)


@pytest.fixture
def zoo(tmp_path):
    (tmp_path / "zoo").mkdir()
    for name in "abc":
        shutil.copy(INT8, tmp_path / f"zoo/{name}.tflite")
    return tmp_path / "zoo"


@pytest.fixture
def cluster(tmp_path, zoo):
    with ExitStack() as closing:
        yield Cluster(tmp_path, closing)


def outcomes(folder):
    return json.loads((folder / "out/results.json").read_text())["outcomes"]


def test_a_lost_worker_costs_only_the_job_that_it_was_doing(cluster, zoo, tmp_path):
    write_graph(zoo / "once.pb", "once")  # the smallest model, so the last
    (tmp_path / "mishaps.py").write_text(MISHAPS + COUNTING)
    first, run = cluster.add_worker(), cluster.batch("--plugin", "mishaps.py")
    wait_for(lambda: (tmp_path / "started").exists() and (tmp_path / "started").read_text())
    assert psutil.Process(int((tmp_path / "started").read_text())).ppid() == first.pid
    first.kill()
    cluster.add_worker()
    assert run.wait(90) == 0
    assert sorted((tmp_path / "conversions").read_text().split()) == ["graphdef"] * 2 + ["tflite"] * 3
    assert cluster.batch("--plugin", "mishaps.py").wait(90) == 0
    assert [each["reused"] for each in outcomes(tmp_path)] == [True] * 4
    assert not list((tmp_path / "out").glob(".receipt*"))


def test_a_cluster_without_workers_is_told_and_times_out(cluster, tmp_path):
    run = cluster.batch("--timeout", "1")
    assert "the cluster has no workers" in run.communicate(timeout=90)[1]
    assert (run.returncode, [each["status"] for each in outcomes(tmp_path)]) == (2, ["timed out"] * 3)


def test_what_workers_finished_counts_though_the_command_was_killed(zoo, tmp_path):
    done = tensorferry.batch(zoo, tmp_path / "out", verify=False, jobs=1).outcomes
    Journal(tmp_path / "out").path.unlink()
    for each in done[:2]:
        Receipt(tmp_path / "out", each.model, each.target).write(each)
    again = tensorferry.batch(zoo, tmp_path / "out", verify=False, jobs=1).outcomes
    assert [each.reused for each in again] == [True, True, False]
