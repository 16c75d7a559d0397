"""Where the repository's files are."""

from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
SHARED = REPOSITORY.parent / "shared"
"""Public data that is kept outside the repository. A test that needs it skips without it."""
