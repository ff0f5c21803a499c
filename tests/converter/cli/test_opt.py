import os
import subprocess

import pytest

from tensorferry.api.catalog import catalog
from tensorferry.toolkit import Toolkit
from tests.support.command import MODELS, PROGRAM, command
from tests.support.ir_text import canonical

EXAMPLE = catalog(Toolkit()).entry("tf-cleanup")


def test_passes_run_on_text_from_standard_input():
    assert canonical(command("opt", "-", "-p", "tf-cleanup", input=EXAMPLE.before).stdout) == canonical(EXAMPLE.after)


def test_the_text_after_each_pass_goes_on_to_the_same_end():
    passes = [
        "tf-prune",
        "tf-freeze-variables",
        "lower{quantized=exact}",
        "dead-code",
        "simplify",
        "legalize-tosa",
        "dead-code",
    ]
    model = [MODELS / "digits", "--input", "image=[1,8,8,1]"]
    whole = command("opt", *model, "-p", ",".join(passes), "--print-after-all", "--timing")
    assert whole.stderr.count("// ----- after ") == whole.stderr.count(" ms  ") == len(passes)
    assert "tosa.conv2d" in whole.stdout
    for done in range(2, len(passes)):
        text = command("opt", *model, "-p", ",".join(passes[:done])).stdout
        assert canonical(command("opt", "-", "-p", ",".join(passes[done:]), input=text).stdout) == canonical(
            whole.stdout
        )


@pytest.mark.parametrize(
    ("passes", "words"),
    [
        ("tf-clenup", "did you mean 'tf-cleanup'"),
        ("tf-shape-inference{max-iteration=3}", "did you mean 'max-iterations'"),
        ("tf-shape-inference{max-iterations=many}", "takes a value like"),
        ("tf-inline{compiled", "cannot read the passes"),
    ],
)
def test_a_mistyped_pass_or_option_is_explained(passes, words):
    assert words in command("opt", "-", "-p", passes, input=EXAMPLE.before, code=2).stderr


def test_broken_text_gets_a_line_and_a_column():
    broken = EXAMPLE.before.replace("(%one,", "(%two,")
    assert "line 3, column 20: %two is not defined" in command("opt", "-", input=broken, code=2).stderr


def test_passes_lists_and_describes():
    listing = command("passes").stdout
    assert all(name in listing for name in ("fuse-swish", "fold_bias", "TFLConv2D", "TFLHardSwish", "TFMatMul"))
    assert "max-iterations" in command("passes", "tf-shape-inference").stdout


def test_an_installed_plugin_is_found_by_its_entry_point(tmp_path):
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tensorferry.plugins]\nmine = mine\n")
    (tmp_path / "mine.py").write_text("from tensorferry.plugin import lowers\nlowers('tf.Mine')(lambda x: x)")
    done = subprocess.run(
        [*PROGRAM, "passes", "TFMine"], env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True
    )
    assert done.stdout == b"TFMine rewrites tf.Mine.\n"


def test_a_plugin_is_blamed_for_its_own_exception(tmp_path):
    lines = "from tensorferry.plugin import graph_pass", '@graph_pass(before="", after="")', "def fails(module): 1 / 0"
    (tmp_path / "mine.py").write_text("\n".join(lines))
    arguments = "opt", MODELS / "digits.pb", "-p", "fails", "--plugin", tmp_path / "mine.py"
    assert "mine.py, line 3" in command(*arguments, code=70).stderr
