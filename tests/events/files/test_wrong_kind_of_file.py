import pytest

from rota_events.errors import BadInput
from rota_events.files.config import read_config
from rota_events.files.jobs import read_jobs
from rota_replay.scenario.reader import read_scenario

FILES = {
    read_jobs: ("a jobs file", "jobs: [{command: 'true'}]"),
    read_scenario: ("a scenario", "config: {}\nsteps: [{type: node.join, node: n1}]"),
    read_config: ("a configuration", "policy: easy\nqueues: {lab: {}}"),
}


@pytest.mark.parametrize("read", FILES)
def test_a_file_of_another_kind_is_named_for_what_it_is(read, tmp_path):
    for kind, text in (FILES[other] for other in FILES if other is not read):
        (tmp_path / "file.yaml").write_text(text)
        with pytest.raises(BadInput, match=f"this is {kind}, for"):
            read(tmp_path / "file.yaml")
