"""YuniKorn's log and events, in each order of their races. The lines are made for these tests."""

import json

import pytest

from tests.replay.importers.samples import (
    APP,
    ask,
    ask_removed,
    capacity_gone,
    cores,
    ended,
    gone_with,
    node_added,
    off_node,
    placed,
    pod,
    read,
    record,
    releasing,
    removing,
    root_max,
    write,
    zap,
)

START = [node_added(), APP]
PREEMPTED, FATE, DRAIN = "PREEMPTED_BY_SCHEDULER", "!one-fate", "!drain-before-remove"
RELOAD = "updating partitions", {}
NO_NODE = (
    "node not found while releasing allocation",
    {"appID": "app", "allocationKey": "a", "nodeID": "n1"},
)
SWAP = (
    "scheduler replace placeholder processed",
    {"appID": "app", "allocationKey": "real", "placeholder released allocationKey": "ph"},
)
CONFIRMED = "replacing placeholder allocation", {"appID": "app", "allocationKey": "ph"}
SWAPPED = (
    "replacing placeholder allocation on node",
    {"allocationKey": "ph", "allocation nodeID": "n1"},
)
GANG = [START, pod("ph"), ask("real")]


def victim(key):
    return "Preempting task", {"victimAllocationKey": key, "victimNodeID": "n1"}


def timeout(**counts):
    counts = {name.replace("_", " "): count for name, count in counts.items()}
    return "Placeholder timeout, releasing allocated placeholders", {"AppID": "app", **counts}


def found(key):
    text = f"applicationID=app, uuid=u-{key}, allocationKey={key}, Node=n1, result=Allocated"
    return "allocation found on queue", {"appID": "app", "allocation": text}


TOO_LATE = "Node was removed while allocating", {"nodeID": "n1", "appID": "app"}
OLD_GONE = "allocation removed from node", {"nodeID": "n1", "allocationId": "u-a"}
OLD_RELEASE = (
    "removing allocation from application",
    {"appID": "app", "allocationId": "u-a", "terminationType": "STOPPED_BY_RM"},
)
OLD_RECOVERED = "recovered allocation", {"appID": "app", "allocKey": "a", "allocationUid": "u-a"}
RECOVERED = [
    (
        "node allocation processed",
        {"allocationKey": "a", "allocatedResource": cores(2), "targetNode": "n1"},
    ),
    ("added existing allocation", {"appID": "app", "allocationKey": "a"}),
]

# fmt: off
LOGS = {
    "drained, then removed": [START, pod("a"), removing(), gone_with("a"), capacity_gone(),
                              ended("a")],
    "removed, then drained": [START, pod("a"), removing(), capacity_gone(), DRAIN, gone_with("a")],
    "the same in 1.4": [START, pod("a", uuid="u-a"), removing(), capacity_gone(), DRAIN, OLD_GONE,
                        ask_removed("a"), OLD_RELEASE],
    "the same in a log that begins there": [removing(), capacity_gone(), DRAIN, OLD_GONE],
    "the same in a log that begins a line later": [capacity_gone(), DRAIN, OLD_GONE],
    "the same for a pod that 1.4 has recovered": [START, OLD_RECOVERED, removing(),
                                                  capacity_gone(), DRAIN, OLD_GONE],
    "a recovered pod is drained in time": [START, OLD_RECOVERED, removing(), OLD_GONE,
                                           capacity_gone()],
    "the same for a placeholder from before the log": [SWAP, removing(), capacity_gone(), DRAIN,
                                                       gone_with("ph")],
    "1.4 removes the ask first": [START, pod("a", uuid="u-a"), ask_removed("a"), OLD_RELEASE,
                                  pod("b"), pod("c")],
    "overfull": [START, pod("a"), pod("b"), pod("c"), "!node-capacity"],
    "some node has grown": [START, root_max(2, 3), pod("a"), pod("b"), pod("c")],
    "a late release line": [START, pod("a"), pod("b"), releasing("a"), pod("c"), off_node("a")],
    "an allocation is logged after its release": [START, ask("a"), ended("a"), placed("a"),
                                                  pod("b"), pod("c")],
    "an allocation is logged after its removal": [START, ask("a"), removing(), gone_with("a"),
                                                  placed("a"), capacity_gone()],
    "placed on a node that has gone": [START, ask("a"), removing(), capacity_gone(), found("a"),
                                       TOO_LATE, "!node-in-service"],
    "placed just in time to be removed": [START, ask("a"), removing(), found("a"), TOO_LATE,
                                          gone_with("a"), capacity_gone()],
    "leaked in a removal": [START, pod("a"), removing(), releasing("a"), NO_NODE,
                            "!final-is-final", ask_removed("a"), capacity_gone(), DRAIN,
                            node_added(), pod("b"), pod("c")],
    "released as the removal takes it": [START, pod("a"), removing(), releasing("a"),
                                         gone_with("a"), ask_removed("a"), capacity_gone()],
    "replaced": [GANG, pod("b"), SWAP, CONFIRMED, SWAPPED, ended("real"), pod("c")],
    "the replacement is charged": [GANG, pod("b"), SWAP, CONFIRMED, SWAPPED, pod("c"),
                                   "!node-capacity"],
    "cancelled while it replaces": [GANG, SWAP, ask_removed("real"), CONFIRMED, SWAPPED],
    "preempted, then replaced": [GANG, victim("ph"), SWAP, FATE, ended("ph", PREEMPTED)],
    "replaced, then preempted": [GANG, SWAP, victim("ph"), FATE, CONFIRMED, SWAPPED],
    "preempted after the swap is over": [GANG, SWAP, CONFIRMED, SWAPPED, victim("ph"), FATE],
    "the same race in a log that begins there": [SWAP, victim("ph"), FATE],
    "preempted with no line": [GANG, SWAP, releasing("ph", PREEMPTED), FATE],
    "both notices confirmed": [GANG, SWAP, CONFIRMED, SWAPPED, releasing("ph", PREEMPTED), FATE],
    "a victim ends by itself": [START, pod("a"), pod("b"), victim("a"), ended("a"), ended("b"),
                                victim("b")],
    "preempted, then timed out": [GANG, victim("ph"), timeout(releasing_placeholders=1), FATE],
    "timed out, then preempted": [GANG, timeout(releasing_placeholders=1), victim("ph"), FATE],
    "the timer skips a victim": [GANG, pod("ph2"), victim("ph"), timeout(releasing=1, preempted=1),
                                 ended("ph", PREEMPTED), ended("ph2", "TIMEOUT")],
    "a count that fits no set names nobody": [GANG, pod("ph2"), timeout(releasing=1), victim("ph")],
    "a victim that nobody chose": [START, pod("a"), pod("b"), victim("a"),
                                   releasing("b", PREEMPTED), "!decide-before-preempt"],
    "a daemon set's victim is not named": [
        START, pod("a"), pod("b"), victim("a"),
        ("Found victims for required node preemption", {"no.of victims": 1}),
        ended("b", PREEMPTED)],
    "an application is removed": [START, pod("a"), pod("b"), ask("c"), victim("a"),
                                  ("Application removed from partition", {"applicationID": "app"}),
                                  APP, pod("a"), pod("c")],
    "a restart": [START, pod("a"), ("ServiceContext start all services", {}), START, RECOVERED,
                  pod("b"), "!node-capacity"],
    "resized in place": [START, RECOVERED, ("updated allocated resources for application",
                         {"appID": "app", "alloc": "a", "updatedResources": cores(1)}), pod("b")],
}


def cordon(node="n1", open_=False):
    return "3/1/302", node, "", f"schedulable: {str(open_).lower()}"


def running(key, name=None):
    return [("2/2/201", "app", key), ("3/2/303", "n1", key), ("2/2/200", "app", name or key)]


def refused(key):
    return [("2/2/201", "app", key), ("3/2/303", "n1", key), ("3/3/303", "n1", key)]


def faulty(rule, key):
    asked, on_node, allocated = running(key)
    return [asked, on_node, rule, allocated]


ROOT, REMOVED = ("4/1/403", "root"), ("3/3/300", "n1")
JOINED = [cordon(), ROOT, ("3/2/0", "n1", "", "", 2)]
UP = [JOINED, cordon(open_=True), ("4/2/405", "root.batch", "app")]
CHOSEN = "1/0/0", "a", "app", "Preempted by b from application app in root.batch"
LOWERED = "4/1/403", "root.batch", "", "", 1

EVENTS = {
    "drained, then removed": [UP, running("a"), cordon(), ("2/3/504", "app", "a"), ROOT, REMOVED],
    "removed, then drained": [UP, running("a", "u-a"), cordon(), ROOT, DRAIN,
                              ("2/3/504", "app", "u-a"), REMOVED],
    "the same in records that begin there": [ROOT, DRAIN, ("2/3/504", "app", "a"), REMOVED],
    "the same for a victim from before them": [CHOSEN, ROOT, DRAIN, ("2/3/504", "app", "a"),
                                               REMOVED],
    "a node is added during a cordon": [UP, running("a"), cordon(), ROOT, ("3/2/0", "n2")],
    "on a cordoned node": [UP, cordon(), faulty("!node-in-service", "a")],
    "recovered before the node is open": [JOINED, running("a")[1:], cordon(open_=True)],
    "cordoned between its two records": [UP, running("a")[:2], cordon(), running("a")[2]],
    "the queue refuses it": [UP, running("a"), running("b"), refused("c")],
    "overfull": [UP, running("a"), running("b"), faulty("!node-capacity", "c")],
    "resized": [UP, ("3/1/304", "n1", "", "", 3), ROOT, running("a"), running("b"), running("c")],
    "over a lowered max": [UP, running("a"), LOWERED, faulty("!queue-max", "b")],
    "a swap over a lowered max": [UP, running("a"), running("ph"), LOWERED, running("real")[0],
                                  ("2/3/503", "app", "ph"), ("2/2/200", "app", "real")],
    "a victim times out": [UP, running("a"), CHOSEN, ("2/3/102", "app", "a"),
                           ("2/3/502", "app", "a"), FATE],
    "the timer skips a victim": [UP, running("a"), CHOSEN, ("2/3/102", "app", "a"),
                                 ("2/3/501", "app", "a")],
    "timed out, then a victim": [UP, running("a"), ("2/3/102", "app", "a"), CHOSEN, FATE],
    "leaked in a removal": [UP, running("a"), cordon(), ("2/3/500", "app", "a"), "!final-is-final",
                            ROOT, DRAIN, REMOVED],
    "the removal overtakes the release": [UP, running("a"), ("2/3/500", "app", "a"),
                                          "!final-is-final", cordon(), ROOT, DRAIN, REMOVED],
    "the release is just in time": [UP, running("a"), ("2/3/500", "app", "a"), cordon(),
                                    ("3/3/303", "n1", "a"), ROOT, REMOVED],
    "ends on a cordoned node": [UP, running("a"), cordon(), ("2/3/500", "app", "a"),
                                ("3/3/303", "n1", "a"), ROOT, REMOVED],
}
# fmt: on


@pytest.mark.parametrize("name", LOGS)
def test_the_log_breaks_the_marked_rules_and_no_others(name, tmp_path):
    marks = write(tmp_path / "log", LOGS[name], zap)
    result = read(tmp_path / "log")
    assert (result.broken, result.warnings) == (marks, [])


@pytest.mark.parametrize("name", EVENTS)
def test_the_events_break_the_marked_rules_and_no_others(name, tmp_path):
    marks = write(tmp_path / "events", EVENTS[name], record, first=0)
    result = read(tmp_path / "events")
    assert (result.broken, result.warnings) == (marks, [])


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"indent": 1, "sort_keys": True}])
def test_a_batch_reads_as_the_stream_does(layout, tmp_path):
    padding = [("5/2/603", "x" * 500)] * 300  # so that records straddle the pieces that are read
    marks = write(tmp_path / "stream", [padding, EVENTS["overfull"]], record, first=0)
    records = list(map(json.loads, (tmp_path / "stream").read_text().splitlines()))
    body = {"InstanceUUID": "one", "LowestID": 0, "HighestID": 9, "EventRecords": records}
    (tmp_path / "batch").write_text(json.dumps(body, **layout))
    result = read(tmp_path / "batch")
    assert (result.broken, result.reading.lines) == (marks, len(records))
    assert result.entries == read(tmp_path / "stream").entries


def test_a_new_instance_starts_afresh_and_a_cut_record_is_counted(tmp_path):
    write(tmp_path / "one", [UP, running("a"), running("b")], record)
    run = (tmp_path / "one").read_text()
    text = "".join(f'{{"InstanceUUID":"{uuid}"}}\n{run}' for uuid in "xy")
    (tmp_path / "two").write_text(text + run[:30])
    result = read(tmp_path / "two")
    assert [each.job for each in result.facts("allocation.made")] == ["a", "b", "a~2", "b~2"]
    assert (result.broken, result.reading.unknown_lines) == ([], 1)


def config(path, most):
    queues = f"[{{name: batch, resources: {{max: {{vcore: {most}}}}}}}]"
    path.write_text(f"partitions:\n- name: default\n  queues: {queues}\n")
    return path


def test_limits_hold_until_a_reload_and_then_come_from_the_next_file(tmp_path):
    story = [node_added(new=9), APP, pod("a"), pod("b"), "!queue-max", RELOAD, pod("c"), pod("d")]
    marks = write(tmp_path / "log", story, zap)
    first, second = config(tmp_path / "q.yaml", 1), config(tmp_path / "q-2.yaml", 3)
    alone = read(tmp_path / "log", first)
    assert alone.broken == marks
    assert any("after the reload at line 8" in each for each in alone.reading.limits)
    assert read(second, first, tmp_path / "log").broken == [*marks, ("queue-max", 12)]


def test_an_allocation_in_flight_is_not_judged_by_the_max_that_a_reload_lowers(tmp_path):
    app = APP[0], APP[1] | {"placed queue": "root.Batch"}
    story = [node_added(new=9), app, pod("a"), ask("b"), RELOAD, placed("b"), pod("c")]
    marks = write(tmp_path / "log", [story, "!queue-max"], zap)
    first, second = config(tmp_path / "q.yaml", 3), config(tmp_path / "q-2.yaml", 1)
    assert read(tmp_path / "log", first, second).broken == marks


def test_debug_lines_do_not_hide_the_line_that_follows(tmp_path):
    write(tmp_path / "log", LOGS["an allocation is logged after its release"], zap)
    debug = zap(0, ("checking", {})).replace("INFO", "DEBUG") + "\n"
    (tmp_path / "noisy").write_text((tmp_path / "log").read_text().replace("\n", "\n" + debug * 99))
    plain, noisy = read(tmp_path / "log"), read(tmp_path / "noisy")
    assert (noisy.entries, noisy.reading.lines) == (plain.entries, 100 * plain.reading.lines)


def test_a_victim_that_is_passed_over_is_named_as_beyond_the_log(tmp_path):
    skipped = "allocation is already released, ignoring it", {"allocationKey": "ph"}
    write(tmp_path / "log", [GANG, SWAP, skipped, CONFIRMED, SWAPPED], zap)
    result = read(tmp_path / "log")
    assert result.broken == []
    assert any("such as ph at line 8" in each for each in result.reading.limits)


@pytest.mark.parametrize(
    ("events", "broken"),
    [
        ({3.5: cordon(), 9: ROOT}, [("node-in-service", 5)]),
        ({3.5: cordon()}, []),
        ({3.5: cordon(), 4.0004: cordon(open_=True), 9: ROOT}, []),
        ({3.4: ("3/2/303", "n1", "a"), 3.5: cordon(), 9: ROOT}, []),
        (
            {2: cordon(), 2.6: ("3/2/303", "n", "x"), 2.7: LOWERED, 3: cordon(open_=True), 9: ROOT},
            [],
        ),
    ],
)
def test_the_events_add_cordons_to_the_log_in_their_true_order(events, broken, tmp_path):
    write(tmp_path / "log", [START, pod("a")], zap)
    (tmp_path / "events").write_text("\n".join(record(*each) for each in events.items()))
    assert read(tmp_path / "log", tmp_path / "events").broken == broken


def test_the_events_name_the_victim_that_the_log_only_counts(tmp_path):
    counted = "Found victims for required node preemption", {"no.of victims": 1}
    write(tmp_path / "log", [GANG, SWAP, counted, CONFIRMED, SWAPPED], zap)
    (tmp_path / "events").write_text(record(7.5, ("1/0/0", "ph", *CHOSEN[2:])))
    assert read(tmp_path / "log").broken == []
    assert read(tmp_path / "log", tmp_path / "events").broken == [("one-fate", 0)]


def test_events_beyond_the_log_are_not_passed_over_in_silence(tmp_path):
    write(tmp_path / "log", START, zap)
    write(tmp_path / "events", [UP, running("a")], record)
    limits = read(tmp_path / "log", tmp_path / "events").reading.limits
    assert any("the 1 allocations that the events have" in each for each in limits)
