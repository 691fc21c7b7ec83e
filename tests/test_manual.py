"""The manual's links, paths and commands are real, and it stays short."""

import re
import shlex
from pathlib import Path

import pytest

from byre_cli.main import build_parser

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
TREES = [ROOT, ROOT / "firmware", ROOT / "host", ROOT / "emulation"]
MOST_WORDS = 26_700
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def text(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return FENCED.sub("", text(page))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def commands(page):
    """The arguments of each `byre` command in the page's blocks of shell and YAML."""
    for language, block in FENCED.findall(text(page)):
        if language in ("sh", "yaml"):
            for found in re.findall(r"(?:^|[ (])byre ([a-z][^\n&>)]*)", block.replace("\\\n", " "), re.M):
                yield shlex.split(found, comments=True)


@pytest.fixture(scope="module")
def parser():
    return build_parser()


@each_page
def test_links_lead_somewhere(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_readme_leads_to_every_page():
    assert set(MANUAL) <= {target for target, _ in links(ROOT / "README.md")}


@each_page
def test_the_files_that_it_names_exist(page):
    tops = "firmware|host|emulation|tools|tests|examples|byre|byre_node|byre_emulation"
    named = re.findall(rf"[` ]((?:{tops})/[\w/-]*(?:\.py|\.toml|/))(?=[` ])", prose(page))
    assert not [path for path in named if not any((tree / path).exists() for tree in TREES)]


@each_page
def test_the_command_line_accepts_its_commands(page, parser):
    for arguments in commands(page):
        parser.parse_args(arguments)


def test_the_commands_are_found():
    found = list(commands(ROOT / "docs" / "guide" / "engineer.md"))
    assert ["serve", "coop"] in found and ["flash", "coop", "Hill Farm"] in found


def test_the_source_names_only_pages_that_exist():
    sources = [path for tree in (*TREES[1:], ROOT / "tools") for path in tree.rglob("*.py")]
    named = {name for path in sources for name in re.findall(r"docs/[\w/-]+\.md", text(path))}
    assert named and not [name for name in named if not (ROOT / name).exists()]


def test_the_manual_stays_short():
    assert sum(len(text(page).split()) for page in MANUAL) <= MOST_WORDS
