"""The command line, and the sample models."""

import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from tensorferry.cli import tensorferry

ROOT = Path(__file__).parents[2]
MODELS = ROOT / "models"
PROGRAM = [sys.executable, "-m", "tensorferry"]  # for a test that needs a process of its own
POSIX_ONLY = pytest.mark.skipif(sys.platform == "win32", reason="it sends signals that Windows lacks")


def command(*arguments, code=0, input=None):
    """Run it in this process, and see that it ends with this exit code."""
    result = CliRunner().invoke(tensorferry, list(map(str, arguments)), input=input, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result
