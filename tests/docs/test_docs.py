"""The manual is true: its examples run, its generated pages are current, and its links lead somewhere."""

import re
import shlex
import subprocess

import pytest

from tensorferry.formats import Formats
from tensorferry.zoo.settings import read_settings
from tests.support.command import MODELS, PROGRAM, ROOT, command
from tools.generate_docs import pages

PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def shell_lines(language, text):
    lines = [line.removeprefix("$ ") for line in text.splitlines()] if language in ("sh", "console") else []
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("tensorferry ")]


def has_examples(page):
    return any(
        kind in ("python", "toml") or shell_lines(kind, text) for kind, _, text in BLOCK.findall(page.read_text())
    )


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").symlink_to(MODELS)
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            (tmp_path / title).write_text(text)
        elif language == "python":
            exec(text, {})
        elif language == "toml":
            (tmp_path / "zoo.toml").write_text(text)
            assert any(
                read_settings(tmp_path / "zoo.toml", [each.name for each in MODELS.iterdir()], Formats()).values()
            )
        for arguments in shell_lines(language, text):
            if "--plugin" in arguments:  # what it declares would stay in this process
                subprocess.run([*PROGRAM, *arguments], check=True)
            else:
                printed = command(*arguments).stdout
                assert language == "sh" or set(words(printed)) <= set(words(text))


def words(text):
    """Its lines without their numbers, which differ from run to run."""
    return [re.sub(r"\d[\d.e-]*", "", line) for line in text.splitlines()]


def test_the_generated_pages_are_current():
    assert [path.name for path, text in pages().items() if path.read_text("utf-8") != text] == [], "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or re.search(rf"(?im)^#+ {anchor.replace('-', '.')}$", target.read_text()), anchor
