"""The AsyncAPI document is valid and complete. test_plain_nats.py holds real messages to it."""

import json
import re
from typing import get_args

import pytest
from jsonschema import Draft7Validator

from rota_events.protocol import subjects
from rota_events.protocol.queries import AnyQuery
from tests.support.paths import SHARED
from tests.system.docs.asyncapi import ANSWERS, document

STANDARD = SHARED / "data/asyncapi/3.0.0.json"


@pytest.mark.skipif(not STANDARD.exists(), reason="AsyncAPI's own schema is not in ../shared")
def test_it_meets_the_standard():
    standard = Draft7Validator(json.loads(STANDARD.read_text()))
    described = document()
    standard.validate(described)
    small = {key: described[key] for key in ("asyncapi", "info")}
    assert not standard.is_valid(small | {"operations": {"x": {"action": "send"}}})


def test_every_schema_is_valid_and_every_reference_leads_somewhere():
    described = document()
    for schema in described["components"]["schemas"].values():
        Draft7Validator.check_schema(schema)
    paths = set(re.findall(r'"\$ref": "#/([^"]+)"', json.dumps(described)))
    assert len(paths) > 200
    for path in paths:
        found = described
        for key in path.split("/"):
            found = found[key]


def test_every_query_has_the_type_of_its_answer():
    assert set(ANSWERS) == set(get_args(AnyQuery))


def test_every_subject_has_a_channel():
    listed = re.findall(r"^\| `(rota\.\S+)`", subjects.__doc__, re.MULTILINE)
    expected = {re.sub(r"[A-Z]+", lambda name: f"{{{name[0].lower()}}}", each) for each in listed}
    addresses = {each["address"] or "" for each in document()["channels"].values()}
    found = {re.sub(r"^rota\.fact\..*", "rota.fact.{type}", each) for each in addresses if each}
    assert found == {each for each in expected if not each.startswith("rota.inbox.")}
