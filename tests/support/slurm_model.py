"""A pure model of Slurm and of the jobs' folders, to drive the back end's core against."""

from msgspec.structs import replace

from rota_events.model.spec import JobSpec
from rota_events.protocol.messages import Start
from rota_replay.simulator.slurm import MemoryFolders
from rota_services.node_manager.backends.commands import Launch
from rota_services.node_manager.backends.slurm.calls import (
    CallResult,
    SbatchCall,
    Scancel,
    SendTerm,
)
from rota_services.node_manager.backends.slurm.site import SlurmNodeType, SlurmSite
from rota_services.slurm.listing import SlurmJob, SqueueListing

SITE = SlurmSite(view="v", kinds=[SlurmNodeType({"cpu_milli": 8000})], total={"cpu_milli": 8000})
FIRST_PRIORITY = 4_294_901_759


def start(allocation, priority=0, resources=None, **spec):
    return Start(
        allocation=allocation,
        job="j" + allocation[1:],
        token=1,
        attempt=1,
        user="ann",
        priority=priority,
        resources=resources or {"cpu_milli": 1000},
        spec=JobSpec(command="true", **spec),
        within_us=1,
    )


def launch(*arguments, **options):
    return Launch("c", start(*arguments, **options), 0)


class ModelSlurm:
    """`runs` has a folder's name for each time that its command was run."""

    def __init__(self):
        self.folders = MemoryFolders()
        self.jobs = {}
        self.runs = []
        self._scripts = {}

    def perform(self, call):
        if isinstance(call, SbatchCall):
            number = str(len(self._scripts) + 1)
            nice = int(call.options[-1].removeprefix("--nice="))
            priority = FIRST_PRIORITY - int(number) - nice
            self._scripts[number] = call
            self.jobs[number] = SlurmJob(
                id=number, name=call.name, state="PENDING", priority=priority, nice=nice
            )
            return CallResult(call, number)
        for job in self.in_state("PENDING", "RUNNING"):
            if isinstance(call, Scancel | SendTerm):
                if job.name == call.name:
                    self._signal(job, cancel=isinstance(call, Scancel))
            elif job.id == call.job_id:
                self._set(job, nice=call.nice, priority=job.priority + job.nice - call.nice)
        return CallResult(call)

    def in_state(self, *states):
        return [job for job in self.jobs.values() if job.state in states]

    def listing(self):
        return SqueueListing(jobs=list(self.jobs.values()))

    def begin(self, job):
        call = self._scripts[job.id]
        links = self.folders.links.get(call.stem)
        if links is None or call.number in links:
            self._set(job, state="FAILED", exit_code=75)
        else:
            links[call.number] = job.id
            self.runs.append(call.stem)
            self._set(job, state="RUNNING")

    def finish(self, job, code, state=None):
        self._links(job)["exit"] = code
        self._set(job, state=state or ("FAILED" if code else "COMPLETED"), exit_code=code)

    def forget_finished(self):
        self.jobs = {job.id: job for job in self.in_state("PENDING", "RUNNING")}

    def _signal(self, job, cancel):
        if job.state == "RUNNING":
            self._links(job)["term"] = 1
            self.finish(job, 143, "CANCELLED" if cancel else None)
        elif cancel:
            self._set(job, state="CANCELLED")

    def _links(self, job):
        return self.folders.links[self._scripts[job.id].stem]

    def _set(self, job, **changes):
        self.jobs[job.id] = replace(job, **changes)
