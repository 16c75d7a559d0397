"""Asks a cluster about its nodes, and sends it an admin's requests."""

import msgspec
from tenacity import retry, retry_if_exception_type, wait_fixed

from rota_events.bus import Bus, NoAnswer
from rota_events.inputs import AnyRequest
from rota_events.protocol import subjects
from rota_events.protocol.messages import Reply
from rota_events.protocol.queries import Answer, ViewCluster
from rota_events.protocol.views import ClusterView, NodeView
from rota_events.protocol.wire import decode, encode

ASK_AGAIN_S = 0.05
ANSWER_TIMEOUT_S = 5.0
COMMIT_TIMEOUT_S = 30.0

_VIEW = msgspec.json.Decoder(Answer[ClusterView])
_REPLY = msgspec.json.Decoder(Reply)


async def list_nodes(bus: Bus) -> dict[str, NodeView]:
    """Return the cluster's nodes by name, or raise NoAnswer."""
    subject, query = subjects.query(bus.user), encode(ViewCluster(jobs=False))
    answer = decode(await bus.request(subject, query, ANSWER_TIMEOUT_S), _VIEW)
    if answer.value is None:
        raise NoAnswer(answer.error)
    return {node.node: node for node in answer.value.nodes}


@retry(retry=retry_if_exception_type(NoAnswer), wait=wait_fixed(ASK_AGAIN_S))
async def wait_for_nodes(bus: Bus) -> dict[str, NodeView]:
    """Return the cluster's nodes by name, once a scheduler answers."""
    return await list_nodes(bus)


async def send(bus: Bus, request: AnyRequest) -> Reply:
    """Send a request as an admin, and return the reply once it is committed."""
    subject = subjects.admin(bus.user)
    return decode(await bus.request(subject, encode(request), COMMIT_TIMEOUT_S), _REPLY)
