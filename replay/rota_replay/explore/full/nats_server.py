"""Stands in for nats-server, on the wire, so that the workers use their real client library.

It has subjects, subscriptions, headers and the answer that nobody listens. It has no accounts,
queue groups or TLS. `jetstream` adds the streams.
"""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from rota_replay.explore.full.jetstream import JetStream, WireMessage, matches, stem
from rota_replay.explore.full.kernel import Kernel

VERSION = "2.10.27"
NO_RESPONDERS = b"NATS/1.0 503\r\n\r\n"


class Peer:
    """The server's end of a connection."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self.send = send
        self.subscriptions: dict[bytes, _Subscription] = {}


class _Subscription(NamedTuple):
    peer: Peer
    sid: bytes
    pattern: str


class SimulatedNats:
    """Routes messages. While a storm lasts, it loses that percentage of them.

    `watch` is given each message that a client publishes, and the time when it was sent.
    """

    def __init__(self, kernel: Kernel, max_payload: int = 1 << 20) -> None:
        self.jetstream = JetStream(kernel, self._route, lambda inbox: bool(self._listeners(inbox)))
        self.watch: Callable[[WireMessage, int], None] = lambda packet, sent_us: None
        self.storm_until_us = self.storm_percent = 0
        self._kernel = kernel
        self._by_stem: dict[str, list[_Subscription]] = {}
        info = {"version": VERSION, "proto": 1, "headers": True, "max_payload": max_payload}
        self._greeting = b"INFO %b\r\n" % msgspec.json.encode(info | {"jetstream": True})

    def greet(self, peer: Peer) -> None:
        peer.send(self._greeting)

    def forget(self, peer: Peer) -> None:
        for sid in list(peer.subscriptions):
            self._unsubscribe(peer, sid)

    def receive(self, peer: Peer, data: bytes, sent_us: int) -> None:
        """Carry out the commands in `data`. The client library never writes part of one."""
        start = 0
        while start < len(data):
            end = data.index(b"\r\n", start)
            verb, *words = data[start:end].split()
            start = end + 2
            if verb in (b"PUB", b"HPUB"):
                end = start + int(words.pop())
                body = start + (int(words.pop()) if verb == b"HPUB" else 0)
                reply = words[1].decode() if len(words) > 1 else ""
                packet = WireMessage(words[0].decode(), data[body:end], reply, data[start:body])
                start = end + 2
                self.watch(packet, sent_us)
                self._publish(peer, packet)
            elif verb == b"PING":
                peer.send(b"PONG\r\n")
            elif verb == b"SUB" and len(words) == 2:
                added = peer.subscriptions[words[1]] = _Subscription(
                    peer, words[1], words[0].decode()
                )
                self._by_stem.setdefault(stem(added.pattern), []).append(added)
            elif verb == b"UNSUB" and words[1:] in ([], [b"0"]):
                self._unsubscribe(peer, words[0])
            elif verb not in (b"CONNECT", b"PONG"):
                raise NotImplementedError(f"the stand-in for NATS lacks {verb!r} {words}")

    def _unsubscribe(self, peer: Peer, sid: bytes) -> None:
        if removed := peer.subscriptions.pop(sid, None):
            self._by_stem[stem(removed.pattern)].remove(removed)

    def _publish(self, peer: Peer, packet: WireMessage) -> None:
        if self.jetstream.take(packet) | self._route(packet.subject, packet) or not packet.reply:
            return
        for each in self._listeners(packet.reply):
            if each.peer is peer:
                _send(each, WireMessage(packet.reply, b"", "", NO_RESPONDERS))

    def _route(self, subject: str, packet: WireMessage) -> bool:
        """Send the packet to those who listen on `subject`, and return whether there are any."""
        listeners, kernel = self._listeners(subject), self._kernel
        for each in listeners:
            if kernel.now_us >= self.storm_until_us or kernel.random() * 100 >= self.storm_percent:
                _send(each, packet)
        return bool(listeners)

    def _listeners(self, subject: str) -> list[_Subscription]:
        found, end = list(self._by_stem.get(subject, ())), 0
        while True:
            if candidates := self._by_stem.get(subject[:end]):
                found += [each for each in candidates if matches(each.pattern, subject)]
            if not (end := subject.find(".", end) + 1):
                return found


def _send(to: _Subscription, packet: WireMessage) -> None:
    subject, data, reply, headers = packet
    address = b"%b %b %b" % (subject.encode(), to.sid, reply.encode() + b" " if reply else b"")
    if headers:
        sizes = (len(headers), len(headers) + len(data))
        to.peer.send(b"HMSG %b%d %d\r\n%b%b\r\n" % (address, *sizes, headers, data))
    else:
        to.peer.send(b"MSG %b%d\r\n%b\r\n" % (address, len(data), data))
