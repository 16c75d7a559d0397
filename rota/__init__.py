"""Rota: a batch scheduler that can prove what it did.

This module declares the Python API, which docs/reference/python-api.md describes. Every command
imports this package, so each name is loaded only when it is used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rota.client import Client, Submission
    from rota.client.blocking import BlockingClient, SubmittedJob, connect
    from rota.client.failures import JobFailed
    from rota.client.specs import job_spec
    from rota.executor.executor import Executor
    from rota_events.errors import BadInput, RotaError, Unreachable
    from rota_events.facts import Entry, Fact
    from rota_events.files.config import read_config
    from rota_events.files.jobs import read_jobs
    from rota_events.log.chain import Link
    from rota_events.log.record import Record
    from rota_events.model.config import Config, PoolConfig, QueueConfig
    from rota_events.model.spec import ArraySpec, JobSpec
    from rota_events.policies import Policy, PolicyError
    from rota_events.policies.loading import load_policy
    from rota_events.protocol.messages import Reply
    from rota_events.protocol.queries import Found, Pools, PoolView
    from rota_events.protocol.views import ClusterView, JobView, NodeView, QueueView
    from rota_events.state.entities import Job

__all__ = [
    "ArraySpec",
    "BadInput",
    "BlockingClient",
    "Client",
    "ClusterView",
    "Config",
    "Entry",
    "Executor",
    "Fact",
    "Found",
    "Job",
    "JobFailed",
    "JobSpec",
    "JobView",
    "Link",
    "NodeView",
    "Policy",
    "PolicyError",
    "PoolConfig",
    "PoolView",
    "Pools",
    "QueueConfig",
    "QueueView",
    "Record",
    "Reply",
    "RotaError",
    "Submission",
    "SubmittedJob",
    "Unreachable",
    "connect",
    "job_spec",
    "load_policy",
    "read_config",
    "read_jobs",
]

_HOMES = {
    "ArraySpec": "rota_events.model.spec",
    "BadInput": "rota_events.errors",
    "BlockingClient": "rota.client.blocking",
    "Client": "rota.client",
    "ClusterView": "rota_events.protocol.views",
    "Config": "rota_events.model.config",
    "Entry": "rota_events.facts",
    "Executor": "rota.executor.executor",
    "Fact": "rota_events.facts",
    "Found": "rota_events.protocol.queries",
    "Job": "rota_events.state.entities",
    "JobFailed": "rota.client.failures",
    "JobSpec": "rota_events.model.spec",
    "JobView": "rota_events.protocol.views",
    "Link": "rota_events.log.chain",
    "NodeView": "rota_events.protocol.views",
    "Policy": "rota_events.policies",
    "PolicyError": "rota_events.policies",
    "PoolConfig": "rota_events.model.config",
    "PoolView": "rota_events.protocol.queries",
    "Pools": "rota_events.protocol.queries",
    "QueueConfig": "rota_events.model.config",
    "QueueView": "rota_events.protocol.views",
    "Record": "rota_events.log.record",
    "Reply": "rota_events.protocol.messages",
    "RotaError": "rota_events.errors",
    "Submission": "rota.client",
    "SubmittedJob": "rota.client.blocking",
    "Unreachable": "rota_events.errors",
    "connect": "rota.client.blocking",
    "job_spec": "rota.client.specs",
    "load_policy": "rota_events.policies.loading",
    "read_config": "rota_events.files.config",
    "read_jobs": "rota_events.files.jobs",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'rota' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]
