import random

import pytest

pytest.importorskip("kubernetes_asyncio")

from rota_services.node_manager.backends.kubernetes.output import (
    ROTATED,
    CopyPosition,
    LogParser,
    OutputCopier,
)


def stamped(nanosecond, text):
    return b"2027-01-01T00:00:00.%09dZ %s" % (nanosecond, text)


def test_a_log_that_is_cut_anywhere_and_read_again_is_copied_once():
    looks_stamped = stamped(9, b"of the job's\n")
    # Two lines may share a time, and errors may be stamped before the output that precedes them.
    lines = [
        (1, b"a\n"),
        (2, b"\n"),
        (2, b"\xff\r\n"),
        (5, looks_stamped),
        (4, b"e\n"),
        (6, b"end"),
    ]
    log, rng = b"".join(stamped(*each) for each in lines), random.Random(1)
    for cut in range(len(log) + 1):
        position, copied = CopyPosition(), b""
        for reading in (log[:cut], log, log):
            parser, size = LogParser(position), rng.randint(1, 50)
            for start in range(0, len(reading), size):
                copied += parser.feed(reading[start : start + size])
        assert copied == b"".join(text for _, text in lines), cut


def test_a_gap_is_noted_and_the_kubelets_complaint_is_not_output():
    position = CopyPosition()
    LogParser(position).feed(stamped(1, b"a\n"))
    parser = LogParser(position)
    assert parser.feed(b"unable to retrieve container logs for containerd://1a") == b""
    assert parser.complaint.startswith("unable")
    assert LogParser(position).feed(stamped(8, b"z\n")) == ROTATED + b"z\n"
    assert position.since == "2027-01-01T00:00:00Z"


async def test_a_log_that_the_kubelet_broke_off_is_not_taken_for_whole(tmp_path):
    class Kubelet:
        async def read_log(self, *_, **query):
            if "follow" in query:
                yield stamped(1, b"a\n") + b"failed to create fsnotify watcher: too many open files"
            else:
                yield b"unable to retrieve container logs for containerd://1a"

    await OutputCopier(Kubelet(), "ns", "pod", tmp_path / "out", tmp_path / "saved", 0).finish()
    assert (tmp_path / "out").read_text().startswith("a\n[rota: the end of the output may be miss")
