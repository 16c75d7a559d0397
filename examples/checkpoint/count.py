"""Counts slowly to a number. When it is warned, it saves its place and asks to be queued again."""

import signal
import sys
import threading
import time
from pathlib import Path

checkpoint = Path("count.checkpoint")
warned = threading.Event()
signal.signal(signal.SIGUSR1, lambda *_: warned.set())

done = int(checkpoint.read_text()) if checkpoint.exists() else 0
print("starting from", done)
while done < int(sys.argv[1]):
    if warned.is_set():
        checkpoint.write_text(str(done))
        sys.exit(85)
    time.sleep(0.1)
    done += 1
checkpoint.unlink(missing_ok=True)
