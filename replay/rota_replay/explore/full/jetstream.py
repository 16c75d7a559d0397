"""Stands in for the part of JetStream that Rota uses: streams, a pull consumer and their API.

A call that it lacks raises NotImplementedError, so that a new use of JetStream cannot pass
unsimulated. Its faults are those of a stream whose leader fails.
"""

from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

import msgspec

from rota_events.times import SECOND
from rota_replay.explore.full.kernel import EPOCH_US, Kernel, ScheduledCall

API = "$JS.API."
ACK = "$JS.ACK."
TIMED_OUT = b"NATS/1.0 408 Request Timeout\r\n\r\n"
LIMITS = ("max_msgs", "max_bytes", "max_msgs_per_subject")
STORED_OVERHEAD_BYTES = 30
LATEST_US = 4 * SECOND

Json = dict[str, Any]
Trouble = Literal["unanswered", "ignored", "late", "unavailable", "false-duplicate"]
"""What may become of a call: it is carried out with no answer, lost, carried out late, refused,
or, for an append, acknowledged as a duplicate with sequence 0 and not stored."""


class WireMessage(NamedTuple):
    """A message, with its headers as they are on the wire."""

    subject: str
    data: bytes
    reply: str = ""
    headers: bytes = b""

    def header(self, name: bytes) -> int | None:
        _, found, rest = self.headers.partition(b"\r\n%b: " % name)
        return int(rest.partition(b"\r\n")[0]) if found else None

    @property
    def stored_bytes(self) -> int:
        headers = len(self.headers) + 4 if self.headers else 0
        return STORED_OVERHEAD_BYTES + len(self.subject) + len(self.data) + headers


def stem(pattern: str) -> str:
    """Return the part of the pattern that comes before its first wildcard."""
    return pattern.partition("*")[0].partition(">")[0]


def matches(pattern: str, subject: str) -> bool:
    wanted, tokens = pattern.split("."), subject.split(".")
    if wanted[-1] == ">" and len(tokens) >= len(wanted):
        wanted.pop()
        del tokens[len(wanted) :]
    if len(wanted) != len(tokens):
        return False
    return all(each in ("*", token) for each, token in zip(wanted, tokens, strict=True))


class _ApiError(Exception):
    def __init__(self, code: int, err_code: int, description: str) -> None:
        self.answer = {"error": {"code": code, "err_code": err_code, "description": description}}


@dataclass
class _Pull:
    inbox: str
    left: int


@dataclass
class _Consumer:
    """`pending` has the time at which each unacknowledged message may be delivered again."""

    config: Json
    created: str
    delivered: int = 0
    deliveries: int = 0
    pending: dict[int, int] = field(default_factory=dict)
    counts: dict[int, int] = field(default_factory=dict)
    pulls: list[_Pull] = field(default_factory=list)
    timer: ScheduledCall | None = None


class _Stream:
    def __init__(self, config: Json, created: str) -> None:
        self.config = config
        self.created = created
        self.stems = tuple(map(stem, config["subjects"]))
        self.messages: dict[int, WireMessage] = {}
        self.consumers: dict[str, _Consumer] = {}
        self.last = self.bytes = 0
        self._times: dict[int, str] = {}

    def info(self) -> Json:
        state = {
            "messages": len(self.messages),
            "bytes": self.bytes,
            "first_seq": next(iter(self.messages), self.last + 1 if self.last else 0),
            "last_seq": self.last,
            "consumer_count": len(self.consumers),
        }
        return {"config": self.config, "created": self.created, "state": state}

    def on(self, pattern: str) -> list[int]:
        return [
            sequence
            for sequence, each in self.messages.items()
            if each.subject == pattern or matches(pattern, each.subject)
        ]

    def append(self, packet: WireMessage, now: str) -> Json:
        if packet.header(b"Nats-Expected-Last-Sequence") not in (None, self.last):
            raise _ApiError(400, 10071, f"wrong last sequence: {self.last}")
        per_subject = self.config["max_msgs_per_subject"]
        expected = packet.header(b"Nats-Expected-Last-Subject-Sequence")
        same = self.on(packet.subject) if expected is not None or per_subject > 0 else []
        if expected not in (None, last := max(same, default=0)):
            raise _ApiError(400, 10071, f"wrong last sequence: {last}")
        if self.config["discard"] == "new":
            if 0 < self.config["max_msgs"] <= len(self.messages):
                raise _ApiError(503, 10077, "maximum messages exceeded")
            if 0 < self.config["max_bytes"] <= self.bytes + len(packet.data) + len(packet.headers):
                raise _ApiError(503, 10077, "maximum bytes exceeded")
        self.last += 1
        self.messages[self.last], self._times[self.last] = packet, now
        self.bytes += packet.stored_bytes
        if 0 < per_subject <= len(same):
            self.remove(same[0])
        while (
            0 < self.config["max_msgs"] < len(self.messages)
            or 0 < self.config["max_bytes"] < self.bytes
        ):
            self.remove(next(iter(self.messages)))
        return {"stream": self.config["name"], "seq": self.last}

    def remove(self, sequence: int) -> None:
        if removed := self.messages.pop(sequence, None):
            self.bytes -= removed.stored_bytes
        for consumer in self.consumers.values():
            consumer.pending.pop(sequence, None)

    def get(self, request: Json) -> Json:
        sequence = request.get("seq", 0)
        if pattern := request.get("last_by_subj"):
            sequence = max(self.on(pattern), default=0)
        elif pattern := request.get("next_by_subj"):
            sequence = min((each for each in self.on(pattern) if each >= sequence), default=0)
        if not (found := self.messages.get(sequence)):
            raise _ApiError(404, 10037, "no message found")
        parts = {"data": found.data, "hdrs": found.headers}
        encoded = {name: b64encode(each).decode() for name, each in parts.items() if each}
        about = {"subject": found.subject, "seq": sequence, "time": self._times[sequence]}
        return {"message": about | encoded}

    def undelivered(self, consumer: _Consumer) -> list[int]:
        wanted = self.on(consumer.config.get("filter_subject") or ">")
        return [each for each in wanted if each > consumer.delivered]


class JetStream:
    """Keeps the streams. Until `trouble_until_us`, a percentage of calls meet `trouble`."""

    def __init__(
        self,
        kernel: Kernel,
        route: Callable[[str, WireMessage], object],
        is_heard: Callable[[str], bool],
    ) -> None:
        self.streams: dict[str, _Stream] = {}
        self.trouble: Trouble = "ignored"
        self.trouble_until_us = self.trouble_percent = 0
        self.troubled_stream = ""
        """The one stream that the trouble strikes, or "" for all."""
        self._kernel = kernel
        self._route = route
        self._is_heard = is_heard

    def take(self, packet: WireMessage) -> bool:
        """Act on a published message, and return whether it was for JetStream."""
        subject, kernel = packet.subject, self._kernel
        stream = "" if subject.startswith("$JS.") else self._capturing(subject)
        if not stream and not subject.startswith("$JS."):
            return False
        if (
            kernel.now_us >= self.trouble_until_us
            or self.troubled_stream not in (stream or subject)
            or kernel.random() * 100 >= self.trouble_percent
        ):
            self._carry_out(packet, stream)
        elif self.trouble == "unanswered":
            self._carry_out(packet if ".NEXT." in subject else packet._replace(reply=""), stream)
        elif self.trouble == "late":
            kernel.after(kernel.between(0, LATEST_US), self._carry_out, packet, stream)
        elif self.trouble == "unavailable" and ".NEXT." not in subject:
            self._answer(packet, _ApiError(503, 10008, "JetStream is unavailable").answer)
        elif self.trouble == "false-duplicate":
            if packet.header(b"Nats-Expected-Last-Sequence") is None:
                self._carry_out(packet, stream)
            else:
                self._answer(packet, {"stream": stream, "seq": 0, "duplicate": True})
        return True

    def _capturing(self, subject: str) -> str:
        """Return the name of the stream that stores messages on this subject, or ""."""
        for name, stream in self.streams.items():
            if subject.startswith(stream.stems) and any(
                matches(each, subject) for each in stream.config["subjects"]
            ):
                return name
        return ""

    def _carry_out(self, packet: WireMessage, stream: str) -> None:
        try:
            if stream:
                self._answer(packet, self._stream(stream).append(packet, self._now()))
                self._deliver(self.streams[stream])
            elif packet.subject.startswith(ACK):
                self._acknowledge(packet)
            elif (answer := self._call(packet)) is not None:
                self._answer(packet, answer)
        except _ApiError as error:
            self._answer(packet, error.answer)

    def _answer(self, packet: WireMessage, answer: Json) -> None:
        if packet.reply:
            self._route(packet.reply, WireMessage(packet.reply, msgspec.json.encode(answer)))

    def _stream(self, name: str) -> _Stream:
        if name not in self.streams:
            raise _ApiError(404, 10059, "stream not found")
        return self.streams[name]

    def _now(self) -> str:
        at = datetime.fromtimestamp((EPOCH_US + self._kernel.now_us) / SECOND, UTC)
        return at.isoformat(timespec="microseconds").replace("+00:00", "Z")

    def _call(self, packet: WireMessage) -> Json | None:
        request: Json = msgspec.json.decode(packet.data or b"{}")
        match packet.subject.removeprefix(API).split("."):
            case ["STREAM", "INFO", name]:
                return self._stream(name).info()
            case ["STREAM", "MSG", "GET", name]:
                return self._stream(name).get(request)
            case ["CONSUMER", "MSG", "NEXT", name, consumer]:
                self._pull(name, consumer, packet.reply, request)
                return None
            case ["STREAM", "CREATE", name]:
                config = _with_defaults(request)
                stream = self.streams.setdefault(name, _Stream(config, self._now()))
                if stream.config != config:
                    raise _ApiError(400, 10058, "stream name already in use")
                return stream.info()
            case ["STREAM", "UPDATE", name]:
                self._stream(name).config = _with_defaults(request)
                return self.streams[name].info()
            case ["STREAM", "DELETE", name]:
                self._stream(name)
                self.delete(name)
                return {"success": True}
            case ["STREAM", "PURGE", name]:
                stream = self._stream(name)
                before = request.get("seq") or stream.last + 1
                purged = [each for each in stream.on(request.get("filter", ">")) if each < before]
                for each in purged:
                    stream.remove(each)
                return {"success": True, "purged": len(purged)}
            case ["CONSUMER", "DURABLE", "CREATE", name, consumer]:
                made = _Consumer(request["config"], self._now())
                self._stream(name).consumers.setdefault(consumer, made)
                return self._consumer_info(name, consumer)
            case ["CONSUMER", "INFO", name, consumer]:
                return self._consumer_info(name, consumer)
        raise NotImplementedError(f"the stand-in for JetStream lacks {packet.subject}")

    def delete(self, name: str) -> None:
        """Delete a stream with its consumers."""
        for consumer in self.streams.pop(name).consumers.values():
            consumer.pulls.clear()

    def _consumer_info(self, name: str, durable: str) -> Json:
        stream = self._stream(name)
        if not (consumer := stream.consumers.get(durable)):
            raise _ApiError(404, 10014, "consumer not found")
        return {
            "name": durable,
            "stream_name": name,
            "config": consumer.config,
            "created": consumer.created,
            "num_ack_pending": len(consumer.pending),
            "num_pending": len(stream.undelivered(consumer)),
        }

    def _pull(self, name: str, durable: str, inbox: str, request: Json) -> None:
        if (stream := self.streams.get(name)) and (consumer := stream.consumers.get(durable)):
            consumer.pulls.append(pull := _Pull(inbox, request["batch"]))
            self._kernel.after(request["expires"] // 1000, self._expire, consumer, pull)
            self._deliver(stream)

    def _expire(self, consumer: _Consumer, pull: _Pull) -> None:
        if any(each is pull for each in consumer.pulls):
            consumer.pulls = [each for each in consumer.pulls if each is not pull]
            self._route(pull.inbox, WireMessage(pull.inbox, b"", "", TIMED_OUT))

    def _acknowledge(self, packet: WireMessage) -> None:
        name, durable, _, number, *_ = packet.subject.removeprefix(ACK).split(".")
        stream, sequence = self.streams.get(name), int(number)
        if not stream or not (consumer := stream.consumers.get(durable)):
            return
        if packet.data in (b"", b"+ACK"):
            consumer.pending.pop(sequence, None)
            if stream.config["retention"] == "workqueue":
                stream.remove(sequence)
        elif packet.data not in (b"+WPI", b"-NAK"):
            raise NotImplementedError(f"the stand-in for JetStream lacks {packet.data!r}")
        elif sequence in consumer.pending:
            wait_us = consumer.config["ack_wait"] // 1000 if packet.data == b"+WPI" else 0
            consumer.pending[sequence] = self._kernel.now_us + wait_us
        if packet.reply:
            self._route(packet.reply, WireMessage(packet.reply, b""))
        self._deliver(stream)

    def _deliver(self, stream: _Stream) -> None:
        """Serve the open pulls, first with the messages that are due again."""
        now_us = self._kernel.now_us
        for durable, consumer in stream.consumers.items() if stream.messages else ():
            consumer.pulls = [each for each in consumer.pulls if self._is_heard(each.inbox)]
            again = sorted(each for each, due_us in consumer.pending.items() if due_us <= now_us)
            room = consumer.config["max_ack_pending"] - len(consumer.pending)
            for sequence in again + stream.undelivered(consumer)[:room]:
                if consumer.pulls:
                    self._hand_over(stream, durable, sequence)
            if consumer.timer:
                consumer.timer.cancel()
            if later := [due_us for due_us in consumer.pending.values() if due_us > now_us]:
                consumer.timer = self._kernel.after(min(later) - now_us, self._deliver, stream)

    def _hand_over(self, stream: _Stream, durable: str, sequence: int) -> None:
        consumer, now_us = stream.consumers[durable], self._kernel.now_us
        pull = consumer.pulls.pop(0)
        pull.left -= 1
        if pull.left:
            consumer.pulls.append(pull)
        consumer.delivered = max(consumer.delivered, sequence)
        consumer.deliveries += 1
        consumer.counts[sequence] = times = consumer.counts.get(sequence, 0) + 1
        consumer.pending[sequence] = now_us + consumer.config["ack_wait"] // 1000
        numbers = f"{times}.{sequence}.{consumer.deliveries}.{(EPOCH_US + now_us) * 1000}"
        behind = len(stream.undelivered(consumer))
        receipt = f"{ACK}{stream.config['name']}.{durable}.{numbers}.{behind}"
        self._route(pull.inbox, stream.messages[sequence]._replace(reply=receipt))


def _with_defaults(config: Json) -> Json:
    limits = {name: config.get(name) or -1 for name in LIMITS}
    defaults = {"retention": "limits", "discard": "old", "num_replicas": 1}
    return defaults | {name: each for name, each in config.items() if each} | limits
