"""Scheduling policies, which order the jobs within a queue and may score nodes.

They live here, below the scheduler, because a configuration is checked against their names.

- `base`: `Policy`, which says what the scheduler asks of one.
- `classic` and `responsive`: Rota's own.
- `registry`: finding the policy that is in force.
- `loading`: importing a user's policy, which only commands may do.
- `guard` and `read_only`: keeping a user's policy to its contract.
"""

from rota_events.policies.base import Policy, PolicyError
from rota_events.policies.registry import policy_of

__all__ = ["Policy", "PolicyError", "policy_of"]
