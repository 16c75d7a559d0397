import pytest

from tests.support.kubernetes.site import kubernetes_site

CONFIG = """
node_timeout: 5m
queues:
  default: {preempt_lower_priority: true, preempt_after: 0s}
"""


@pytest.fixture(scope="module")
def started_site(tmp_path_factory):
    with kubernetes_site(tmp_path_factory.mktemp("site"), CONFIG) as site:
        yield site


@pytest.fixture
def site(started_site):
    """The site that a module's tests share. Each leaves it idle, with none of Rota's pods."""
    site = started_site
    site.wait_for_nodes()
    yield site
    if unfinished := [each.job for each in site.client.jobs()]:
        site.client.cancel(*unfinished)
    site.kubernetes.kubectl("delete", "pods", "--selector=!site")
    site.wait(lambda: not site.kubernetes.get("pods")["items"], "the pods to go")
