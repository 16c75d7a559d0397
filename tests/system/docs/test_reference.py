"""The reference says what the code does, and the manual's links lead somewhere."""

import re
from typing import get_args

from rota_services.scheduler.diagnosis.cause import Kind
from tests.system.docs.manual import DOCS, PAGES, REPOSITORY
from tests.system.docs.reference import pages


def links(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())
    return {(page.parent / target).resolve() for target in targets}


def test_the_generated_pages_are_current(request):
    for name, text in pages().items():
        path = DOCS / "reference" / name
        if request.config.getoption("--regenerate"):
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        assert path.read_text() == text, f"{name} is stale: run this test with --regenerate"


def test_every_link_leads_to_a_file():
    assert [(page, link) for page in PAGES for link in links(page) if not link.exists()] == []


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in DOCS.rglob("*.md")} <= links(REPOSITORY / "README.md")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_anchor_leads_to_a_heading():
    assert [
        (page.name, target, anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text())
        if anchor not in anchors(page.parent / target if target else page)
    ] == []


def test_every_kind_of_cause_is_explained():
    page = (DOCS / "how-to/debug-a-log.md").read_text()
    table = page.partition("| Kind of cause |")[2].partition("\n\n")[0]
    assert [kind for kind in get_args(Kind) if f"`{kind}`" not in table] == []


def test_the_architecture_page_names_only_modules_that_exist():
    packages = ["", "rota", "events/rota_events", "services/rota_services", "replay/rota_replay"]
    paths = re.findall(r"`([a-z][\w/]*(?:\.py|/))`", (DOCS / "architecture.md").read_text())
    assert len(paths) > 40
    assert [p for p in paths if not any((REPOSITORY / top / p).exists() for top in packages)] == []
