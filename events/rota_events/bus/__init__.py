"""How workers and clients reach each other: within one process, or through NATS.

Published messages may be lost, and are never kept to be sent late, so senders repeat what matters.
Only the work queue of submissions stores anything. Bodies are JSON, of any size up to the limit.

- `base`: `Bus`, with its messages, limits and errors.
- `memory`: the bus within one event loop.
- `nats`: the bus over NATS, which reconnects for ever. It is built from:
    - `nats_import`: importing nats-py without its slow parts;
    - `login`: opening one connection to a server;
    - `permissions`: turning a server's denial into an error for the request that caused it;
    - `outbox` and `parts`: sending in order, and in parts where a message is too large;
    - `pages`: sending a long answer no faster than its asker reads it;
    - `work_queue`: the JetStream stream of submissions.
- `connection` and `credentials`: finding which server to talk to, and as whom.
"""

from rota_events.bus.base import (
    MAX_MESSAGE_BYTES,
    MAX_QUEUED_BYTES,
    MAX_QUEUED_SUBMISSIONS,
    Bus,
    Delivery,
    Handler,
    Message,
    NoAnswer,
    NobodyListening,
    QueueFull,
)
from rota_events.protocol.wire import decode, encode

__all__ = [
    "MAX_MESSAGE_BYTES",
    "MAX_QUEUED_BYTES",
    "MAX_QUEUED_SUBMISSIONS",
    "Bus",
    "Delivery",
    "Handler",
    "Message",
    "NoAnswer",
    "NobodyListening",
    "QueueFull",
    "decode",
    "encode",
]
