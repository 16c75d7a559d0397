"""The Python client, against a real `rota up`."""

from pathlib import Path

import pytest

from rota_events.errors import BadInput
from rota_events.model.spec import JobSpec
from tests.support.cluster import PATIENCE


async def test_a_spec_in_a_files_words_runs_as_it_was_meant(cluster):
    spec = JobSpec(command="true", resources={"memory": "64Mi"}, array="0-3")
    async with cluster.client(patience=PATIENCE) as client:
        made = await client.submit(spec, timeout=None)
        [array] = await client.wait(*made.jobs, timeout=PATIENCE)
    assert array.resources == {"cpu_milli": 1000, "memory_bytes": 64 << 20}
    assert (array.state, array.tasks["succeeded"]) == ("succeeded", 4)


async def test_the_client_reorders_jobs_and_resumes_a_node(cluster, here):
    whole = {"cpu_milli": 2000}
    specs = [JobSpec(command=f"echo {name} >> order", resources=whole) for name in "abc"]
    async with cluster.client(patience=PATIENCE) as client:
        await client.hold_node("local-1")
        a, b, c = (await client.submit(specs, timeout=None)).jobs
        assert (await client.set_priority(7, b, c)).jobs == [b, c]
        with pytest.raises(BadInput, match="nowhere"):
            await client.resume_node("nowhere")
        assert [node.state for node in await client.nodes()] == ["held"]
        await client.resume_node("local-1")
        assert [node.state for node in await client.nodes()] == ["up"]
        finished = await client.wait(a, b, c, timeout=PATIENCE)
    assert [job.priority for job in finished] == [0, 7, 7]
    assert Path("order").read_text().split() == ["b", "c", "a"]
