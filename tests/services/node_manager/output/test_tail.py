"""Finding the last lines of an output file."""

import itertools

from rota_services.node_manager.output import tail


def test_the_tail_begins_where_tail_would_begin_it(tmp_path, monkeypatch):
    monkeypatch.setattr(tail, "MAX_OUTPUT_CHUNK", 2)
    monkeypatch.setattr(tail, "MAX_TAIL_BYTES", 5)
    for size in range(8):
        for letters in itertools.product(b"a\n", repeat=size):
            (tmp_path / "f").write_bytes(data := bytes(letters))
            with open(tmp_path / "f", "rb") as file:
                for lines in range(5):
                    wanted = b"".join(data.splitlines(True)[-lines:]) if lines else b""
                    assert data[tail.tail_offset(file.fileno(), lines) :] == wanted[-5:]
