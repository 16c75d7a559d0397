"""Ports on loopback for the servers that tests start."""

import random
import socket
from contextlib import ExitStack, suppress

from rota_services.access.servers import MONITOR_ABOVE, ROUTES_ABOVE

# Below those of `rota up` and of outgoing connections, which could take one before it is used.
PORTS = range(12_000, 12_000 + ROUTES_ABOVE)


def free_ports(count):
    """The ports that `rota cluster init` derives from each, for routes and monitoring, are free."""
    ports = set()
    while len(ports) < count:
        port = random.SystemRandom().choice(PORTS)  # Parallel tests may have seeded `random` alike.
        with suppress(OSError), ExitStack() as stack:
            for above in (0, ROUTES_ABOVE, MONITOR_ABOVE):
                stack.enter_context(socket.create_server(("127.0.0.1", port + above)))
            ports.add(port)
    return list(ports)


def free_port():
    return free_ports(1)[0]
