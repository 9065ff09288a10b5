"""The manual stays true to the code, and its links lead somewhere."""

import re

import pytest
from click.testing import CliRunner

from cds_service.cli import main
from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", ROOT / "mappings/README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_prefetch_table_is_what_the_command_prints_and_discovery_says(ehr):
    printed = CliRunner().invoke(main, ["prefetch"]).output
    templates = dict(line.split("\t") for line in printed.splitlines())
    assert templates == ehr.discover().json["services"][0]["prefetch"]
    section = (ROOT / "docs/connecting.md").read_text().partition("## Prefetch")[2]
    listed = dict(re.findall(r"(?m)^\| `(\w+)` \| `(.+)` \|$", section))
    assert listed | {"observations": section.split("```")[1].strip()} == templates


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)$", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
