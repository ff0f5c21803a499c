import tempfile

import pytest


@pytest.fixture(autouse=True)
def reproducers_go_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
