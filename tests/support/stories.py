"""Logs written as short stories, in which `"!rule"` marks the fact before it as breaking it."""

import msgspec

from rota_events.facts import AnyFact, Entry
from rota_events.times import SECOND


def fact(type_, **fields):
    fields = {name.rstrip("_"): value for name, value in fields.items()}
    return msgspec.convert({"type": type_, **fields}, AnyFact)


def node(name="n", cpu=4, **fields):
    return fact("node.joined", **{"node": name, "capacity": {"cpu": cpu}, **fields})


def on(verb, name="n", **fields):
    return fact(f"node.{verb}", node=name, **fields)


def queue(name, **fields):
    return fact("queue.configured", queue=name, **fields)


def submit(name, /, cpu=1, type_="job.submitted", **fields):
    usual = {"job": name, "queue": "q", "priority": 0, "resources": {"cpu": cpu}}
    return fact(type_, **{**usual, **fields})


def array(name, /, size, **fields):
    return submit(name, type_="array.submitted", tasks={"ranges": [[0, size - 1, 1]]}, **fields)


def job(verb, name, **fields):
    return fact(f"job.{verb}", job=name, **fields)


def lock(name, token=1):
    return job("locked", name, token=token)


def unlock(name, token=1, reason="displaced", **fields):
    return job("unlocked", name, token=token, reason=reason, **fields)


def finish(name):
    return job("finished", name, outcome="succeeded")


def allocate(name, cpu=1, **fields):
    """The allocation is named after its job unless told otherwise."""
    usual = {"allocation": name, "job": name, "token": 1, "node": "n", "resources": {"cpu": cpu}}
    return fact("allocation.made", **{**usual, **fields})


def then(verb, name, **fields):
    return fact(f"allocation.{verb}", allocation=name, **fields)


def stop(name, reason="preempted", **fields):
    return then("stopping", name, reason=reason, **fields)


def release(name, reason="exited"):
    return then("released", name, reason=reason)


def running(name, /, cpu=1, node="n", **fields):
    resources = fields.get("resources", {"cpu": cpu})
    made = allocate(name, node=node, resources=resources)
    return [submit(name, cpu, **fields), lock(name), made, then("started", name)]


def tell(story):
    """Its entries, a second apart, and the (rule, seq) of each mark. A mark follows its fact."""
    entries, marks = [], []
    for step in story:
        if isinstance(step, str):
            marks.append((step.removeprefix("!"), len(entries)))
            continue
        for each in step if isinstance(step, list) else [step]:
            entries.append(Entry(len(entries) + 1, (len(entries) + 1) * SECOND, each))
    return entries, marks


def busy_log(jobs, nodes=4, slots=8):
    """Return a correct story of many jobs passing through a full cluster."""
    story = [node(f"n{number}", slots) for number in range(nodes)]
    for number in range(jobs):
        if (earlier := number - nodes * slots) >= 0:
            story += [release(f"j{earlier}"), finish(f"j{earlier}")]
        story += running(f"j{number}", node=f"n{number % nodes}", queue=f"q{number % 3}")
    return story
