import pytest

from rota_events.errors import BadInput
from rota_events.files import config
from rota_events.files.document import parse_document
from rota_events.model.config import Config, PoolConfig, QueueConfig


def read(text):
    return config.config_from(parse_document(text, "config.yaml"))


def test_peoples_units_become_the_logs():
    assert read(
        """
        queues:
          idle:
          lab.nlp: {guaranteed: {cpu: 0.5, gpu: 0}, max: {gpu: 0}, preempt_after: 0, fair_users: on}
        policy: fifo
        pools:
          big: {provider: command, capacity: {cpu: 4}, price: 0.07,
                options: {create: [up, 1], list: ls, destroy: down}}
        """
    ) == Config(
        queues={
            "idle": QueueConfig(),
            "lab.nlp": QueueConfig(
                guaranteed={"cpu_milli": 500},
                max={"gpu_milli": 0},
                preempt_after_us=0,
                fair_users=True,
            ),
        },
        policy="fifo",
        pools={
            "big": PoolConfig(
                provider="command",
                capacity={"cpu_milli": 4000},
                price_micro=70_000,
                options={"create": ["up", "1"], "list": "ls", "destroy": "down"},
            )
        },
    )


@pytest.mark.parametrize(
    ("fields", "struct"),
    [
        (config.CONFIG_FIELDS, Config),
        (config.QUEUE_FIELDS, QueueConfig),
        (config.POOL_FIELDS, PoolConfig),
    ],
)
def test_every_setting_can_be_written(fields, struct):
    assert {attribute for attribute, _ in fields.values()} == set(struct.__struct_fields__)


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("policy: eazy", "1:9", "did you mean 'easy'"),
        ("queues:\n a: {guarenteed: {}}", "2:6", "did you mean 'guaranteed'"),
        ("queues:\n a..b: {}", "2:8", "cannot name a queue"),
        ("queues:\n a: {max: {cpu: 1}, guaranteed: {cpu: 2}}", "2:33", "(cpu 2 > cpu 1)"),
        (
            "queues:\n a: {guaranteed: {cpu: 3}}\n"
            " a.b.c: {guaranteed: {cpu: 2}}\n a.d: {guaranteed: {cpu: 2}}",
            "2:18",
            "guaranteed more than it is (cpu 4 > cpu 3)",
        ),
        ("queues:\n a: {max: {cpu: 1}}\n a.b: {guaranteed: {cpu: 2}}", "2:11", "than its max"),
        ("queues:\n a: {max: {cpu: 1}}\n a.b.c: {max: {cpu: 2}}", "3:15", "above that of 'a'"),
        ("queues:\n a: {max_time_limit: 1h}\n a.b: {default_time_limit: 2h}", "3:28", "2h > 1h"),
        ("pools:\n p: {capacity: {cpu: 1}}", "2:5", "`provider` is missing"),
        ("pools:\n p: {provider: local, capacity: {cpu: 0}}", "2:33", "some capacity"),
        ("node_timeout: 0", "1:15", "above zero"),
    ],
)
def test_an_error_gives_the_place_and_the_cause(text, place, cause):
    with pytest.raises(BadInput) as caught:
        read(text)
    assert str(caught.value).startswith(f"config.yaml:{place}: ")
    assert cause in str(caught.value)


def test_an_empty_file_does_not_pass_for_the_default(tmp_path):
    (tmp_path / "c.yaml").write_text("# nothing\n")
    with pytest.raises(BadInput, match="empty"):
        config.read_config(tmp_path / "c.yaml")
