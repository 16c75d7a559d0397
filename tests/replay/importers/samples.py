"""Lines in other schedulers' formats, made for these tests. No real scheduler wrote them."""

import json
from typing import NamedTuple

from rota_events.log.citations import Reading
from rota_replay.check import check
from rota_replay.importers.opening import open_source

NANOS = 1_772_334_000 * 10**9  # 2026-03-01T03:00:00Z


class Result(NamedTuple):
    entries: list
    broken: list  # of (rule, line)
    reading: Reading
    warnings: list

    def facts(self, type_):
        return [each.fact for each in self.entries if each.fact.type == type_]


def read(*paths, **options):
    warnings = []
    with open_source([str(each) for each in paths], warnings.append, **options) as source:
        entries = list(source.entries())
    findings = check(entries)
    assert not findings.warnings
    broken = [(each.rule, entries[each.seq - 1].citation.line) for each in findings.violations]
    return Result(entries, broken, source.format.reading, warnings)


def flatten(story):
    for each in story:
        yield from flatten(each) if isinstance(each, list) else [each]


def write(path, story, render, first=1):
    """Write a story, and return the (rule, line) of each `"!rule"`, which follows its line."""
    lines, marks = [], []
    for each in flatten(story):
        if isinstance(each, str) and each.startswith("!"):
            marks.append((each[1:], len(lines) - 1 + first))
        else:
            lines.append(render(len(lines), each))
    path.write_text("".join(f"{line}\n" for line in lines))
    return marks


def clock(second):
    return f"2026-03-01T{3 + second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"


def zap(second, line):
    message, fields = line
    place = "INFO\tcore.scheduler.partition\tscheduler/partition.go:1"
    return f"{clock(second)}.000Z\t{place}\t{message}\t{json.dumps(fields)}"


def cores(count):
    return f"map[vcore:{count * 1000}]" if count else "nil resource"


def root_max(old, new):
    return "updating root queue max resources", {"current max": cores(old), "new max": cores(new)}


def node_added(node="n1", old=0, new=2):
    total = {"nodeID": node, "partitionResource": cores(new)}
    return [root_max(old, new), ("Updated available resources from added node", total)]


def removing(node="n1"):
    return "Removing node from partition", {"nodeID": node}


def capacity_gone(node="n1", old=2, new=0):
    return [root_max(old, new), ("Updated available resources from removed node", {"nodeID": node})]


def gone_with(key, node="n1"):
    text = f"allocationKey {key}, applicationID app, Resource {cores(1)}, Allocated true"
    return "node removal: allocation removed", {"nodeID": node, "appID": "app", "allocation": text}


APP = "Added application to partition", {"applicationID": "app", "placed queue": "root.batch"}


def ask(key):
    fields = {"appID": "app", "ask": key, "placeholder": "ph" in key, "pendingDelta": cores(1)}
    return "ask added successfully to application", fields


def placed(key, node="n1", **more):
    fields = {"appID": "app", "allocationKey": key, "allocatedResource": cores(1)}
    return "scheduler allocation processed", fields | {"targetNode": node} | more


def pod(key, node="n1", **more):
    return [ask(key), placed(key, node, **more)]


def releasing(key, how="STOPPED_BY_RM"):
    fields = {"appID": "app", "allocationKey": key, "terminationType": how}
    return "removing allocation from application", fields


def off_node(key):
    return "removing allocation from node", {"nodeID": "n1", "allocationKey": key}


def ask_removed(key):
    return "ask removed successfully from application", {"appID": "app", "ask": key}


def ended(key, how="STOPPED_BY_RM"):
    return [releasing(key, how), off_node(key), ask_removed(key)]


def record(second, event):
    codes, subject, reference, message, cpus = (*event, *("", "", 1)[len(event) - 2 :])
    kind, change, detail = map(int, codes.split("/"))
    fields = {"type": kind, "objectID": subject, "referenceID": reference, "message": message}
    fields |= {"timestampNano": NANOS + int(second * 10**9), "eventChangeType": change}
    fields |= {"eventChangeDetail": detail}
    resource = {"resources": {"vcore": {"value": cpus * 1000}}}
    return json.dumps({k: v for k, v in fields.items() if v} | {"resource": resource})
