import pytest

from tests.support.cluster import Cluster


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The folder that commands are typed in."""
    folder = tmp_path / "work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def machine(tmp_path, here):
    """No server yet. Whatever is started is ended, and a log at `machine.log` is checked."""
    with Cluster(tmp_path / "cluster") as cluster:
        yield cluster
