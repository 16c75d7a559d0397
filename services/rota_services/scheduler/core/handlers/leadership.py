"""Begins a scheduler's time as the leader, and records what befalls its clock and its policy."""

from rota_events import facts, inputs
from rota_events.times import SECOND
from rota_services.scheduler.core.decision import DecisionBuilder

DECISIONS = 2
"""Raise it in each release whose scheduler may make other facts of the same inputs."""
RELEASES = {1: "0.1.0"}
"""The release that each earlier version of the decisions came with."""

MOST_EPOCHS_A_SECOND = 10


MOST_ALLOCATIONS_A_SECOND = 10_000


def lead(decision: DecisionBuilder, asked: inputs.Lead) -> None:
    """Open a new epoch.

    A log that was rewound skips every epoch and allocation id that its forgotten part could have
    used. Otherwise a node would ignore its orders as stale, or take an old job's run for a new
    job's.
    """
    snapshot = decision.state.snapshot
    rewound = asked.rewound and snapshot.epoch
    forgotten_s = (decision.now_us - decision.previous_us) // SECOND + 1 if rewound else 0
    decision.emit(
        facts.LeaderElected(
            cluster=snapshot.cluster or asked.cluster,
            epoch=snapshot.epoch + 1 + forgotten_s * MOST_EPOCHS_A_SECOND,
            scheduler=asked.scheduler,
            allow_test_events=asked.allow_test_events,
            decisions=DECISIONS,
            policies=asked.policies,
            allocations_skipped=forgotten_s * MOST_ALLOCATIONS_A_SECOND,
            boot=asked.boot,
            booted_us=asked.booted_us,
        )
    )


def drop_policy(decision: DecisionBuilder, drop: inputs.DropPolicy) -> None:
    """Record that a user's policy has failed."""
    decision.emit(facts.PolicyFailed(policy=drop.policy, detail=drop.detail))


def step_clock(decision: DecisionBuilder, step: inputs.StepClock) -> None:
    """Record that the clock was set. The fold moves the deadlines."""
    decision.emit(facts.ClockStepped(by_us=step.by_us))
