"""The manual's pages, and the code blocks in them.

A block whose first line is a comment such as `# jobs.yaml` is a file, which the reader saves.
A block that no test can run has `<!-- not run: REASON -->` on the line above it.
"""

import re
from typing import NamedTuple

from tests.support.paths import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = sorted([REPOSITORY / "README.md", *DOCS.rglob("*.md")])

FENCED = re.compile(
    r"^(?:<!-- not run: (\S[^\n]*) -->\n)? *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL
)
TRANSCRIPTS = re.compile(r"<!-- transcripts: (\S+) -->")


class Block(NamedTuple):
    why_not_run: str
    language: str
    text: str

    @property
    def file_name(self):
        named = re.match(r"# (\S+\.(?:py|yaml))\n", self.text)
        return named and named[1]


def blocks_in(text):
    return [Block(*found) for found in FENCED.findall(text)]


def blocks(page, language):
    return [each.text for each in blocks_in(page.read_text()) if each.language == language]
