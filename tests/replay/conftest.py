import pytest

from tests.support.sample_logs import write_busy


@pytest.fixture
def busy(tmp_path):
    return write_busy(tmp_path / "log.db")
