import pytest
from installed import use_standin

pytest_plugins = ["pytester"]


@pytest.fixture
def standin(monkeypatch, tmp_path):
    use_standin(monkeypatch)
    monkeypatch.chdir(tmp_path)
