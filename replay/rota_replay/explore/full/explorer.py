"""Runs seeds in full for a campaign, and saves those that fail."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from rota_events.log.sqlite.writer import fold_record
from rota_events.state import State
from rota_events.times import SECOND
from rota_replay.explore.campaign import FailedRun
from rota_replay.explore.full.plan import FAULTS, random_plan
from rota_replay.explore.full.run import FullRun
from rota_replay.explore.full.users import ClientClass
from rota_replay.explore.run import RunResult
from rota_replay.explore.saving import SavedTrace, write_text
from rota_replay.simulator.recording import recording


class FullExplorer:
    """Makes full runs, whose users call the cluster through `client_class`."""

    faults = FAULTS

    def __init__(
        self, client_class: ClientClass, policy: str | None = None, rule_files: Sequence[Path] = ()
    ) -> None:
        self._rule_files = rule_files
        self._policy = policy
        self._client_class = client_class

    def run_seed(self, seed: int) -> RunResult:
        return FullRun(random_plan(seed, self._policy), self._client_class, self._rule_files).run()

    def save(self, folder: Path, failure: FailedRun) -> SavedTrace:
        """Run a failed seed again, and save its log and a trace of what happened."""
        seed, rejection = failure.case.seed or 0, failure.rejection
        run = FullRun(random_plan(seed, self._policy), self._client_class, self._rule_files)
        run.run()
        name = f"full-seed-{seed}-{failure.digest[:8]}"
        log, trace = folder / f"{name}.db", folder / f"{name}.txt"
        notes = [*run.kernel.notes, (run.kernel.now_us, rejection.judge, rejection.message)]
        lines = (f"{at_us / SECOND:11.6f} {who}: {text}\n" for at_us, who, text in notes)
        write_text(trace, "".join(lines))
        if not log.exists():  # its name has the digest, so it is this run's
            state = State()
            with recording(log) as saved:
                for link in run.history.links:
                    saved.follow(link, fold_record(state, link.record))
                saved.finish(state)
        policy = ["--policy", self._policy] if self._policy else []
        rules = [f"--rules={each}" for each in self._rule_files]
        command = shlex.join(["rota", "explore", "--full", "--seeds", str(seed), *policy, *rules])
        return SavedTrace(str(log), str(trace), command)
