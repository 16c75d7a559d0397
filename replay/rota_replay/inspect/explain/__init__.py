"""Answers `rota why`: what keeps a job waiting, where its time went, and what set it back.

The causes of a wait come from the scheduler's own code, in `rota_services.scheduler.diagnosis`.

- `explanation` finds the job in a log and puts the answer together.
- `waits` divides the job's time since its submission among its states and their causes.
- `limits` finds who lowered a max that keeps the job waiting.
- `unknown_room` takes out the causes that rest on sizes which a log does not give.
- `node` explains a node instead of a job.
- `setbacks` follows each preemption, requeue or bad end back to the input that began it.
- `lookup` reads the facts about an id once, for the modules above to share.
- `text` prints an explanation.
"""

from rota_replay.inspect.explain.explanation import Explanation, explain

__all__ = ["Explanation", "explain"]
