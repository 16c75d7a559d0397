"""Extracts what a log shows of its pools' providers: errors, quotas and boot times."""

from typing import cast, get_args

from rota_events import facts
from rota_events.state import State
from rota_replay.scenario import model
from rota_replay.transform.extract.transcript import Transcript


class ProviderExtractor:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._requested_us: dict[str, int] = {}
        self._quota: int | None = None

    def read(self, state: State, fact: facts.Fact) -> None:
        """Add what the fact reveals to the transcript. `state` is as it was before the fact."""
        transcript, at_us = self._transcript, self._transcript.ended_us
        match fact:
            case facts.NodeRequested():
                self._requested_us[fact.pool] = at_us
            case facts.NodeJoined() if (node := state.nodes.get(fact.node)) and not node.joined:
                transcript.boots_us.setdefault(node.pool, []).append(at_us - node.since_us)
            case facts.NodeCreated() if self._quota is not None and _held(state) >= self._quota:
                self._set_quota(None, at_us)
            case facts.PoolBlocked(reason="quota"):
                self._set_quota(_held(state), self._requested_us.get(fact.pool, at_us))
            case facts.PoolBlocked():
                error = "never-boots" if fact.reason == "boot-timeout" else fact.reason
                if error in get_args(model.ProviderError):
                    failure = model.ProviderFails(
                        error=cast(model.ProviderError, error),
                        pool=fact.pool,
                        retry_after_us=max(fact.until_us - at_us, 0),
                    )
                    transcript.add_earlier(self._requested_us.get(fact.pool, at_us), failure)

    def _set_quota(self, nodes: int | None, at_us: int) -> None:
        if nodes != self._quota:
            self._quota = nodes
            self._transcript.add_earlier(at_us, model.ProviderQuota(nodes=nodes))


def _held(state: State) -> int:
    return sum(bool(node.pool) and node.mode != "requested" for node in state.nodes.values())
