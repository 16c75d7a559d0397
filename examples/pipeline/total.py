"""Check that each archive unpacks to its checksum, and write the totals to out/total.json."""

import gzip
import hashlib
import json
import sys
from pathlib import Path

total = {"files": 0, "bytes": 0, "packed_bytes": 0}
for source in Path("out").glob("*.txt"):
    packed = source.with_suffix(".txt.gz").read_bytes()
    content = gzip.decompress(packed)
    if hashlib.sha256(content).hexdigest() != source.with_suffix(".sha256").read_text().split()[0]:
        sys.exit(f"{source}: the archive does not match the checksum")
    total["files"] += 1
    total["bytes"] += len(content)
    total["packed_bytes"] += len(packed)

Path("out/total.json").write_text(json.dumps(total) + "\n")
print(json.dumps(total))
