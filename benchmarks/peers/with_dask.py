"""`with_dask.py TASKS SLOTS` prints tasks a second."""

import os
import subprocess
import sys
import time

from distributed import Client, LocalCluster


def true(_):
    subprocess.run(["/bin/true"], check=True)


def main(tasks, slots):
    workers = 2
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=slots // workers,
        host="127.0.0.1",
        dashboard_address=None,
        # Even with no dashboard it serves HTTP, by default on every address.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
        local_directory=os.getcwd(),
    )
    with cluster, Client(cluster) as client:
        client.gather(client.map(true, range(slots), pure=False))
        began = time.perf_counter()
        client.gather(client.map(true, range(tasks), pure=False))
        print(tasks / (time.perf_counter() - began))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
