"""The manual's commands are ones that the product takes, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from controller import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_its_commands_parse(page):
    for line in re.findall(
        r"^ *controller ([a-z]+\b[^>&\n]*)", page.read_text(encoding="utf-8"), re.MULTILINE
    ):
        if (words := shlex.split(line, comments=True))[0] in cli.COMMANDS:
            assert cli.parse(words).command == words[0]


@every_page
def test_its_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists() and (not anchor or anchor in anchors(file)), f"{target}#{anchor}"
