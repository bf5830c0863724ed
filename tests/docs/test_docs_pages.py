"""Links, and the blocks that are not programs."""

import json
import re

import pytest
from built import ROOT
from manual import BLOCKS, FENCED, HEADING, PAGES, anchor_of, succeed, written_in


def prose_of(page):
    return FENCED.sub("", page.read_text())


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not target.exists():
        return False
    return not anchor or anchor in map(anchor_of, HEADING.findall(prose_of(target)))


def test_every_relative_link_resolves():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\(([^)]*)\)", prose_of(page))
        if "://" not in link
    ]
    assert links
    assert [f"{page}: {link}" for page, link in links if not resolves(page, link)] == []


def test_every_block_is_in_a_language_that_is_checked():
    """Each language's test fails on a block that it does not know."""
    checked = {"c", "console", "cpp", "csv", "dockerfile", "python", "sh", "text"}
    assert [block.name for block in BLOCKS if block.language not in checked] == []


def test_cpp_is_only_on_the_page_that_tests_cpp_runs():
    assert {name.partition(".")[0] for name in written_in("cpp")} == {"cpp"}


@pytest.mark.parametrize("name", written_in("csv"))
def test_a_trace_replays(name, tmp_path, simulated):
    trace = written_in("csv")[name]
    (tmp_path / "shown.csv").write_text(trace)
    done = succeed(["sluice", "replay", "shown.csv", "--json"], tmp_path, simulated)
    assert json.loads(done.stdout)["events"] == trace.count(",allocate,") + trace.count(",free,")


def test_the_dockerfile_names_this_release():
    """It is only parsed, since building it needs a container engine."""
    (dockerfile,) = written_in("dockerfile").values()
    version = re.search(r"Sluice VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    release = f"sluice-{version}-linux-x86_64"
    steps = dict(line.split(" ", 1) for line in dockerfile.splitlines())
    assert steps["ADD"] == f"{release}.tar.gz /opt"
    assert json.loads(steps["ENTRYPOINT"]) == [f"/opt/{release}/bin/sluice", "run", "--"]
