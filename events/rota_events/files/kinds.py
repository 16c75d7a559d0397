"""Telling somebody who gave one kind of file for another which kind it is."""

from rota_events.files.document_node import DocumentNode

_KIND_WITH = {
    "jobs": "a jobs file, for `rota run`",
    "steps": "a scenario, for `rota simulate`",
    "queues": "a configuration, for `rota config`",
}


def refuse_other_kinds(document: DocumentNode, own_key: str, wanted: str) -> None:
    for key, kind in _KIND_WITH.items():
        if key != own_key and (found := document.get(key)):
            raise found.error(f"this is {kind}; {wanted}")
