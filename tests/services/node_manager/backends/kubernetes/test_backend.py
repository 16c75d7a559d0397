import pytest

pytest.importorskip("kubernetes_asyncio")

from rota_events.errors import BadInput
from rota_services.node_manager.backends.kubernetes.backend import DiskRecords


def test_a_node_changes_its_api_server_only_while_it_has_no_pods(tmp_path):
    records = DiskRecords(tmp_path)
    records.load()
    records.tie_to("https://one", has_pods=False)
    records.tie_to("https://one", has_pods=True)
    with pytest.raises(BadInput, match="still has pods at https://one, not https://two"):
        records.tie_to("https://two", has_pods=True)
    records.tie_to("https://two", has_pods=False)
