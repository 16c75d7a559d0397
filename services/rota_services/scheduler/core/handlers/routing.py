"""Passes each input to its handler, and turns a handler's refusal into a fact."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from rota_events import facts, inputs
from rota_events.errors import BadInput
from rota_events.model.validation import Invalid
from rota_events.protocol.messages import Reply
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.handlers import (
    configuration,
    job_control,
    leadership,
    membership,
    node_control,
    providers,
    reports,
    retries,
    submissions,
)


def _reject(decision: DecisionBuilder, reject: inputs.Reject) -> Reply:
    decision.emit(
        facts.InputRefused(
            input=reject.input, reason=reject.reason, user=reject.user, key=reject.key
        )
    )
    return Reply(seq=decision.state.seq, error=reject.reason)


# A handler raises BadInput only before it has emitted anything.
HANDLERS: dict[type[inputs.Input], Callable[[DecisionBuilder, Any], Reply | None]] = {
    inputs.Lead: leadership.lead,
    inputs.StepClock: leadership.step_clock,
    inputs.DropPolicy: leadership.drop_policy,
    inputs.Tick: lambda decision, tick: None,
    inputs.Reject: _reject,
    inputs.Submit: submissions.submit,
    inputs.Withdraw: submissions.withdraw,
    inputs.Cancel: job_control.cancel,
    inputs.Hold: job_control.hold,
    inputs.Resume: job_control.resume,
    inputs.Reprioritize: job_control.reprioritize,
    inputs.Update: job_control.update,
    inputs.Retry: retries.retry,
    inputs.Configure: configuration.configure,
    inputs.HoldNode: node_control.hold,
    inputs.DrainNode: node_control.drain,
    inputs.ResumeNode: node_control.resume,
    inputs.RemoveNode: node_control.remove,
    inputs.Join: membership.join,
    inputs.LoseNode: membership.lose,
    inputs.ReturnNode: membership.take_back,
    inputs.Progress: reports.progress,
    inputs.Observe: reports.observe,
    inputs.Provided: providers.provided,
}


def handle(decision: DecisionBuilder, each: inputs.AnyInput) -> Reply | None:
    """Answer one input. If it is refused, the only fact is `input.refused`."""
    try:
        if isinstance(each, inputs.Request) and each.test:
            membership.require_test_events(decision.state)
        return HANDLERS[type(each)](decision, each)
    except BadInput as error:
        user = each.user if isinstance(each, inputs.Request) else ""
        key = each.key if isinstance(each, inputs.Submit) else ""
        reply = _reject(
            decision, inputs.Reject(input=each.type, reason=str(error), user=user, key=key)
        )
        return replace(reply, culprit=list(error.path)) if isinstance(error, Invalid) else reply
