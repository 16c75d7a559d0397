"""`rota config`, against a real `rota up`."""

from pathlib import Path


def test_a_limit_on_a_misspelt_resource_is_pointed_out(rota):
    Path("typo.yaml").write_text("queues: {q: {max: {cpus: 4, licence: 1}}}")
    assert rota("config", "check", "typo.yaml").err == (
        "rota: queue q: 'cpus' is taken as a resource of your own (did you mean 'cpu'?)\n"
    )


def test_memory_with_no_unit_and_a_boot_that_cannot_finish_are_pointed_out(rota):
    pool = "pools: {p: {provider: local, boot_time: 11m, capacity: {cpu: 1, memory: %s}}}"
    Path("odd.yaml").write_text("queues: {q: {max: {memory: 64}}}\n" + pool % "4Gi")
    queue, boot = rota("config", "check", "odd.yaml").err.splitlines()
    assert "only 64 bytes" in queue and "given up after 10m" in boot
    Path("odd.yaml").write_text(pool % "4")
    for words in ("config check odd.yaml", "submit --memory 4 true"):
        assert "only 4 bytes" in rota(*words.split(), status=2).err


def test_a_configuration_applies_whole_or_not_at_all(rota):
    Path("good.yaml").write_text("queues: {lab.nlp: {max: {cpu: 1}}}")
    Path("bad.yaml").write_text("queues:\n  new: {}\n  b: {max: {cpu: many}}")
    assert rota("config", "check", "good.yaml").out == "good.yaml is valid\n"
    rota("config", "apply", "good.yaml")
    for action in ("check", "apply"):
        assert "bad.yaml:3:18: expected cpu" in rota("config", action, "bad.yaml", status=2).err
    limits = {queue["queue"]: queue["max"] for queue in rota("queues", "--json")}
    assert limits == {"default": {}, "lab": {}, "lab.nlp": {"cpu_milli": 1000}}
    assert "cpu 1" in rota("queues").out
