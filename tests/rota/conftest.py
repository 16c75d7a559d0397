import json
import sys

import pytest

from rota.cli.main import main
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


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("commands") / "c").up("--cpu", "2") as cluster:
        yield cluster


@pytest.fixture
def rota(cluster, here, monkeypatch, capsys):
    """Type a command in this process, which is much quicker than starting one."""
    monkeypatch.setenv("ROTA_DIR", str(cluster.folder))
    monkeypatch.delenv("ROTA_URL", raising=False)

    def rota(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["rota", *words])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return json.loads(printed.out) if "--json" in words else printed

    return rota
