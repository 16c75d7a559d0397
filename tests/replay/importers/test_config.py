"""`rota config import`, on files that are made for these tests."""

import textwrap

import pytest

from rota_events.errors import BadInput
from rota_events.files.config import config_from
from rota_events.files.document import parse_document
from rota_events.model.config import Config, QueueConfig
from rota_replay.importers.yunikorn.config import checked_for_rota, import_config
from rota_replay.scenario.writer import write_config

EVERYTHING = """\
partitions:
  - name: other
    queues: [{name: root}]
  - name: default
    placementrules: [{name: user, create: true}]
    preemption: {enabled: false, quotapreemptionenabled: true}
    nodesortpolicy: {type: binpacking, resourceweights: {vcore: 2}}
    limits: [{users: ["*"], maxresources: {vcore: 1k}}]
    queues:
      - name: Team
        adminacl: ann
        maxapplications: 010
        resources:
          max: {vcore: 500m, memory: 1G, nvidia.com/gpu: 0, ephemeral-storage: 1Ki}
          guaranteed: {vcore: 0}
        properties: {preemption.delay: 1m30s, priority.offset: 5, priority.policy: default}
        queues:
          - name: a/b
            childtemplate: {maxapplications: 1}
            properties: {quota.preemption.delay: 2h, preemption.delay: 5}
            limits: [{users: [ann], groups: [ops], maxapplications: 1}]
"""


def imported(text):
    return checked_for_rota(import_config(parse_document(text, "q.yaml")), "q.yaml")


def test_each_setting_is_translated_or_named():
    config, remarks, _ = imported(EVERYTHING)
    most = {"cpu_milli": 500, "memory_bytes": 10**9, "gpu_milli": 0, "ephemeral-storage": 1024}
    queues = {
        "root": QueueConfig(user_max={"cpu_milli": 1_000_000}),
        "root.team": QueueConfig(max=most, max_running=10, preempt_after_us=90_000_000),
        "root.team.a_b": QueueConfig(enforce_max_after_us=7_200_000_000),
    }
    assert config == Config(queues=queues, placement="pack")
    assert config_from(parse_document(write_config(config), "out")) == config
    assert [each[:2] for each in remarks] == [
        (2, "partition other"),
        (5, "placementrules"),
        (6, "preemption.enabled"),
        (7, "nodesortpolicy.resourceweights"),
        (11, "root.team: adminacl"),
        (12, "root.team: maxapplications"),
        (16, "root.team: priority.offset"),
        (18, "root.team.a/b: name"),
        (19, "root.team.a/b: childtemplate"),
        (20, "root.team.a/b: preemption.delay"),
        (21, "root.team.a/b: limits for user ann, group ops"),
    ]


def test_a_config_map_is_read_with_its_own_line_numbers():
    wrapped = imported(f"data:\n  queues.yaml: |\n{textwrap.indent(EVERYTHING, '    ')}")
    assert (wrapped.config, wrapped.remarks[0].line) == (imported(EVERYTHING).config, 4)


@pytest.mark.parametrize(
    ("queues", "complaint"),
    [
        ("[{name: a, resources: {max: {vcore: 0.5}}}]", r"q.yaml:1:\d+: expected an amount"),
        ("[{name: a, resources: {max: {memory: 9E}}}]", "too large"),
        ("[{name: a}, {name: A}]", "defined twice"),
        ("[{name: a/b}, {name: a_b}]", "would both be called"),
        ("[{parent: true}]", "needs a `name`"),
        ("[{name: a, resources: {max: {vcore: 1}, guaranteed: {vcore: 2}}}]", "above its max"),
        ("text", "expected a list"),
    ],
)
def test_a_bad_file_is_refused(queues, complaint):
    with pytest.raises(BadInput, match=complaint):
        imported(f"partitions: [{{queues: {queues}}}]")


def test_rotas_own_configuration_is_refused():
    with pytest.raises(BadInput, match="not YuniKorn's"):
        imported("queues: {a: {}}")
