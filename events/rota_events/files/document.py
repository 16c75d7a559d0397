"""Reading YAML or JSON into a tree of `DocumentNode`s, which keep their text and their position.

The tree is built from the parser's events, with no recursion, so nesting and the expansion of
aliases are refused at their limits before they cost anything.
"""

import json
import re
from pathlib import Path

import yaml

from rota_events.errors import BadInput, did_you_mean
from rota_events.files.document_node import DocumentNode
from rota_events.files.text import read_text, source_name
from rota_events.files.value_count import Loader, has_more_values_than
from rota_events.garbage import collector_paused

__all__ = ["DocumentNode", "Node", "parse_document", "read_document", "refuse_other_kinds"]

Node = DocumentNode
"""The released name of `DocumentNode`."""

MAX_DEPTH = 32
MAX_VALUES = 10_000_000
MAX_CHARACTERS = 256 << 20

_PLAIN_TAGS = {f"tag:yaml.org,2002:{tag}" for tag in ("str", "int", "float", "bool", "map", "seq")}
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\n{}\[\]]|[^\s,:{}\[\]]+')
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_SYNTAX_HINTS = {
    r"^ *\t": "indent with plain spaces",
    r"\xa0": "a no-break space stands where a plain one should",
    r"^\s*```": "remove the Markdown fence",
    r"^\s*//": "a comment starts with #",
    r"^[^{]*: [^{]*: ": "quote a value that holds `: `",
    r""": +(["']).*\1 *[^\s,#\]}]""": "quote the whole value, or none of it",
}


def read_document(path: str | Path) -> DocumentNode:
    """Read a YAML or JSON file, or standard input if the path is `-`."""
    return parse_document(read_text(path), source_name(path))


def parse_document(text: str, source: str, first_line: int = 1) -> DocumentNode:
    """Parse YAML or JSON text. Errors name `source`.

    `first_line` is where the text begins in its file, for files that have a document on each line.
    """
    if has_more_values_than(MAX_VALUES, text):
        raise BadInput(f"{source}: the file is over the limit of {MAX_VALUES:,} values")
    tree = _TreeBuilder(source)
    with collector_paused():
        (_read_json if _is_json(text) else _read_yaml)(text, tree, first_line)
    return tree.root or DocumentNode("", source, first_line, 1)


class _TreeBuilder:
    """Builds the tree from a parser's events.

    `values` and `characters` measure the document as if every alias were written out.
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self.root: DocumentNode | None = None
        self.values = self.characters = 0
        self._open: list[tuple[DocumentNode, list[DocumentNode], str | None, int, int]] = []
        self._anchors: dict[str, tuple[DocumentNode, int, int]] = {}

    def scalar(self, node: DocumentNode, anchor: str | None = None) -> None:
        if anchor:
            self._anchors[anchor] = node, 1, len(node.value)
        self._count(node, 1, len(node.value))
        self._add(node)

    def alias(self, anchor: str, place: DocumentNode) -> None:
        if anchor not in self._anchors:
            hint = did_you_mean(anchor, self._anchors)
            raise place.error(f"*{anchor} names no finished anchor{hint}; quote it if it is text")
        node, values, characters = self._anchors[anchor]
        self._count(place, values, characters)
        self._add(node)

    def begin(self, node: DocumentNode, anchor: str | None = None) -> None:
        if len(self._open) >= MAX_DEPTH:
            raise node.error(f"nested deeper than the limit of {MAX_DEPTH}")
        self._count(node, 1, 0)
        self._add(node)
        self._open.append((node, [], anchor, self.values - 1, self.characters))

    def end(self) -> None:
        node, children, anchor, values, characters = self._open.pop()
        node.value = children if node.is_list else _mapping(children)
        if anchor:
            self._anchors[anchor] = node, self.values - values, self.characters - characters

    def _count(self, node: DocumentNode, values: int, characters: int) -> None:
        self.values += values
        self.characters += characters
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MiB"
            raise node.error(f"with its aliases written out, the file is over {limit}")

    def _add(self, node: DocumentNode) -> None:
        if self._open:
            self._open[-1][1].append(node)
        elif self.root is None or self.root.is_null:
            self.root = node
        elif not node.is_null:
            raise node.error("a second document begins here; a file holds one")


def _mapping(children: list[DocumentNode]) -> dict[str, tuple[DocumentNode, DocumentNode]]:
    own: dict[str, tuple[DocumentNode, DocumentNode]] = {}
    merged: dict[str, tuple[DocumentNode, DocumentNode]] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        name = key.text()
        if name == "<<" and not key.quoted:
            for other in value.items() if value.is_list else [value]:
                for pair in other.pairs():
                    merged.setdefault(pair[0].text(), pair)
        elif name in own:
            raise key.error(f"{name[:80]!r} is given twice (first on line {own[name][0].line})")
        else:
            own[name] = key, value
    return merged | own if merged else own


def _is_json(text: str) -> bool:
    """Return whether the text is JSON, whose tabs and escaped emoji YAML cannot read."""
    if not text.lstrip().startswith(("{", "[")):
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _read_json(text: str, tree: _TreeBuilder, line: int) -> None:
    line_start = 0
    for match in _JSON_TOKEN.finditer(text):
        token, column = match[0], match.start() - line_start + 1
        if token == "\n":
            line, line_start = line + 1, match.end()
        elif token in ("{", "["):
            tree.begin(DocumentNode({} if token == "{" else [], tree.source, line, column))
        elif token in ("}", "]"):
            tree.end()
        elif token[0] != '"':
            tree.scalar(DocumentNode(token, tree.source, line, column))
        else:
            value = json.loads(token) if "\\" in token else token[1:-1]
            node = DocumentNode(value, tree.source, line, column, quoted=True)
            if "\\" in token and re.search("[\ud800-\udfff]", value):
                raise node.error("this text holds half of a surrogate pair")
            tree.scalar(node)


def _read_yaml(text: str, tree: _TreeBuilder, first_line: int) -> None:
    if control := _CONTROL.search(text):
        line = first_line + text.count("\n", 0, control.start())
        raise BadInput(f"{tree.source}:{line}: {control[0]!a} cannot stand in YAML or JSON")
    try:
        for event in yaml.parse(text, Loader):
            if isinstance(event, yaml.NodeEvent):
                _take_node(event, tree, first_line)
            elif isinstance(event, yaml.CollectionEndEvent):
                tree.end()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, tree.source, first_line) from None


def _take_node(event: yaml.NodeEvent, tree: _TreeBuilder, first_line: int) -> None:
    mark = event.start_mark
    line, column = (mark.line, mark.column) if mark else (0, 0)
    node = DocumentNode("", tree.source, first_line + line, column + 1)
    tag = getattr(event, "tag", None)
    if tag is not None and tag not in _PLAIN_TAGS:
        raise node.error(f"YAML takes {tag!r} for a tag; quote a value that starts with !")
    if isinstance(event, yaml.ScalarEvent):
        node.value, node.quoted = event.value, bool(event.style or tag)
        tree.scalar(node, event.anchor)
    elif isinstance(event, yaml.AliasEvent):
        tree.alias(str(event.anchor), node)
    else:
        node.value = {} if isinstance(event, yaml.MappingStartEvent) else []
        tree.begin(node, event.anchor)


def _syntax_error(error: yaml.MarkedYAMLError, text: str, source: str, first_line: int) -> BadInput:
    mark = error.problem_mark
    line, column = (mark.line, mark.column) if mark else (0, 0)
    cause = f"not valid YAML or JSON: {error.problem}"
    if error.context and error.context_mark:
        cause += f", {error.context} from line {first_line + error.context_mark.line}"
    nearby = text.split("\n")[max(line - 1, 0) : line + 1]
    for pattern, hint in _SYNTAX_HINTS.items():
        if any(re.search(pattern, each[:200]) for each in nearby):
            cause += f" ({hint})"
            break
    return DocumentNode("", source, first_line + line, column + 1).error(cause)


_KIND_WITH = {
    "jobs": "a jobs file, for `rota run`",
    "steps": "a scenario, for `rota simulate`",
    "queues": "a configuration, for `rota config`",
}


def refuse_other_kinds(document: DocumentNode, own_key: str, wanted: str) -> None:
    """Raise an error that names the file's kind, if it has another kind's top-level key."""
    for key, kind in _KIND_WITH.items():
        if key != own_key and (found := document.get(key)):
            raise found.error(f"this is {kind}; {wanted}")
