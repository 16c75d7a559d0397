"""`with_hyperqueue.py throughput|latency COUNT SLOTS` prints tasks a second, or each delay in s."""

import sys
import tempfile
import time
from pathlib import Path

from hyperqueue import Job
from hyperqueue.cluster import LocalCluster, WorkerConfig

REST_S = 0.1


def run(client, command, tasks=1, stdout=None):
    """Run the tasks, and return when they were submitted."""
    job = Job()
    for _ in range(tasks):
        job.program(command, stdout=stdout, stderr=None)
    began = time.time()
    client.wait_for_jobs([client.submit(job)])
    return began


def throughput(client, tasks):
    began = run(client, ["/bin/true"], tasks)
    return [tasks / (time.time() - began)]


def latency(client, samples):
    stamp = Path("stamp").absolute()
    for _ in range(samples):
        time.sleep(REST_S)
        began = run(client, ["/bin/date", "+%s.%N"], stdout=str(stamp))
        yield float(stamp.read_text()) - began


def main(what, count, slots):
    with (
        tempfile.TemporaryDirectory(dir=".") as folder,
        LocalCluster(str(Path(folder).absolute()), WorkerConfig(cores=int(slots))) as cluster,
    ):
        client = cluster.client()
        run(client, ["/bin/true"])
        results = list({"throughput": throughput, "latency": latency}[what](client, int(count)))
    print(*results)


if __name__ == "__main__":
    main(*sys.argv[1:])
