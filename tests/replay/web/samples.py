"""The logs that the page's tests look at. They are made for the tests, or are the examples."""

from rota_events.log.formats.jsonl import fact_lines
from rota_events.times import HOUR
from tests.support import stories as s
from tests.support.paths import REPOSITORY
from tests.support.simulated_logs import record

EXAMPLES = REPOSITORY / "examples"
INCIDENTS = sorted((EXAMPLES / "incidents").glob("*.jsonl"))
SCENARIOS = {"hour": "shared-cluster.yaml", "night": "night.yaml"}

LONG_NAMES = [f"ip-10-0-eu-central-1-compute-internal-pool-{n}-worker.example.org" for n in "abc"]
MARKUP = ["</script><img src=x onerror=alert(1)>", "<!--\"'$data${nonce}&amp;", "__proto__"]

PREEMPTION = [
    s.node(),
    s.running("a", 4, name="victim", user="ada"),
    s.submit("p", 4, name="urgent", priority=5),
    s.stop("a", for_="p"),
    s.release("a", "preempted"),
    s.unlock("a", reason="preempted"),
    s.lock("p"),
    s.allocate("p", 4),
    s.then("started", "p"),
]

AWKWARD = [
    [s.node(name) for name in LONG_NAMES],
    s.running("j1", 3, node=LONG_NAMES[0], name="twin", user="user2", queue="lab.x"),
    s.running("j2", 1, node=LONG_NAMES[1], name="twin", user="user20", queue="lab.y"),
    s.array("j3", 5, name="dropped", queue="lab.y"),
    s.job("cancelling", "j3"),
    s.fact("array.finished", job="j3", outcome="cancelled"),
    s.array("j4", 1500, name="large", queue="lab.x", cpu=9),
    s.release("j1"),
    s.finish("j1"),
    s.then("started", "j1"),  # This breaks a rule, and names an allocation that has ended.
    s.submit("j5", queue="lab.x", name="last"),
]


def _with_markup(text):
    amounts = {text: 1}
    return [
        s.node(text, capacity=amounts),
        s.running(text, node=text, name=text, queue=text, user=text, resources=amounts),
        s.stop(text, detail=text),
    ]


def _entries(name):
    if name == "awkward":  # It spans days.
        return [each._replace(at_us=each.seq * 5 * HOUR) for each in s.tell(AWKWARD)[0]]
    if name == "timeless":  # It has gaps too, so no SQLite log can hold it.
        return [each._replace(seq=10 * each.seq, at_us=0) for each in s.tell(PREEMPTION)[0]]
    stories = {
        "preemption": lambda: PREEMPTION,
        "single": lambda: [s.lock("a")],
        "markup": lambda: [step for text in MARKUP for step in _with_markup(text)],
        "busy": lambda: s.busy_log(4500, nodes=200, slots=2),
    }
    return s.tell(stories[name]())[0]


def write_sample(name, folder):
    if name in SCENARIOS:
        return record(EXAMPLES / SCENARIOS[name], folder / f"{name}.db")
    if (incident := EXAMPLES / "incidents" / f"{name}.jsonl").exists():
        return incident
    log = folder / f"{name}.jsonl"
    log.write_bytes(b"".join(fact_lines(_entries(name))))
    return log
