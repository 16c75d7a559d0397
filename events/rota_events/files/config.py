"""Reading a configuration, from its own file or from the mapping inside a scenario."""

import re
from pathlib import Path
from typing import get_args

from rota_events.files.document import read_document, refuse_other_kinds
from rota_events.files.document_node import DocumentNode, Fields
from rota_events.files.units import MAX_INDEX, parse_price
from rota_events.model.config import Config, PoolConfig, Provider, QueueConfig
from rota_events.model.validation import Invalid, check_config
from rota_events.policies.registry import POLICIES


def _count(node: DocumentNode) -> int:
    return node.integer(0, MAX_INDEX)


def _positive(node: DocumentNode) -> int:
    return node.integer(1, MAX_INDEX)


def _options(node: DocumentNode) -> dict[str, str | list[str]]:
    return {key.text(): value.text_or_texts() for key, value in node.pairs()}


QUEUE_FIELDS: Fields = {
    "guaranteed": ("guaranteed", DocumentNode.capacity),
    "max": ("max", DocumentNode.amounts),
    "max_running": ("max_running", _count),
    "user_max": ("user_max", DocumentNode.amounts),
    "user_max_running": ("user_max_running", _count),
    "max_priority": ("max_priority", DocumentNode.priority),
    "default_time_limit": ("default_time_limit_us", DocumentNode.duration),
    "max_time_limit": ("max_time_limit_us", DocumentNode.duration),
    "fair_users": ("fair_users", DocumentNode.boolean),
    "preempt_after": ("preempt_after_us", DocumentNode.duration),
    "preempt_lower_priority": ("preempt_lower_priority", DocumentNode.boolean),
    "enforce_max_after": ("enforce_max_after_us", DocumentNode.duration),
}
POOL_FIELDS: Fields = {
    "provider": ("provider", lambda node: node.choice(get_args(Provider))),
    "capacity": ("capacity", DocumentNode.capacity),
    "labels": ("labels", DocumentNode.text_mapping),
    "price": ("price_micro", lambda node: node.parsed(parse_price)),
    "max_nodes": ("max_nodes", _count),
    "boot_time": ("boot_time_us", DocumentNode.duration),
    "boot_timeout": ("boot_timeout_us", DocumentNode.duration),
    "idle_timeout": ("idle_timeout_us", DocumentNode.duration),
    "lifetime": ("lifetime_us", DocumentNode.duration),
    "options": ("options", _options),
}


def _queues(node: DocumentNode) -> dict[str, QueueConfig]:
    return {key.name(): QueueConfig(**value.fields(QUEUE_FIELDS)) for key, value in node.pairs()}


def _pools(node: DocumentNode) -> dict[str, PoolConfig]:
    return {
        key.name(): PoolConfig(**value.fields(POOL_FIELDS, required=("provider", "capacity")))
        for key, value in node.pairs()
    }


def _policy(node: DocumentNode) -> str:
    own = re.search(r"[:.]", name := node.text())
    return name if own else node.choice((*POLICIES, "module:name"))


CONFIG_FIELDS: Fields = {
    "queues": ("queues", _queues),
    "policy": ("policy", _policy),
    "patience": ("patience_us", DocumentNode.duration),
    "half_life": ("half_life_us", DocumentNode.duration),
    "placement": ("placement", lambda node: node.choice(("pack", "spread"))),
    "pools": ("pools", _pools),
    "start_timeout": ("start_timeout_us", DocumentNode.duration),
    "max_start_failures": ("max_start_failures", _positive),
    "max_node_failures": ("max_node_failures", _positive),
    "node_timeout": ("node_timeout_us", DocumentNode.duration),
    "max_jobs": ("max_jobs", _positive),
}


def config_from(node: DocumentNode) -> Config:
    """Read a configuration from a document's mapping, and check it as a whole."""
    config = Config(**node.fields(CONFIG_FIELDS))
    try:
        check_config(config)
    except Invalid as error:
        raise node.find(error.path).error(str(error)) from None
    return config


def read_config(path: str | Path) -> Config:
    """Read and check a configuration file. An error names its line and column."""
    document = read_document(path)
    if document.is_null:  # Applying a file that was cut to nothing would drop every queue.
        raise document.error("the file is empty; write {} for the default configuration")
    refuse_other_kinds(document, "queues", "a configuration has settings, such as `queues:`")
    return config_from(document)
