"""Submits `date` so many times, and prints how long after each call the job read the clock.

It uses only what release 0.1.0 offered, so that it runs against that too.
"""

import asyncio
import sys
import time

from rota.client import Client
from rota_events.spec import JobSpec

REST_S = 0.1


async def main(samples):
    spec = JobSpec(command=["/bin/date", "+%s.%N"])
    async with Client() as client:
        await client.wait(*(await client.submit(spec)).jobs)
        for _ in range(samples):
            await asyncio.sleep(REST_S)
            began = time.time()
            [job] = (await client.submit(spec)).jobs
            await client.wait(job)
            print(float(b"".join([chunk async for chunk in client.output(job)])) - began)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
