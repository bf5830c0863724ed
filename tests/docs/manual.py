"""The pages of the manual, and their fenced blocks."""

import re
import subprocess
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from built import BUILD, ROOT

HERE = Path(__file__).resolve().parent
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/*.md")),
    ROOT / "examples/README.md",
    ROOT / "bench/traces/README.md",
]
FENCED = re.compile(r"^ *```(\S*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)


class Block(NamedTuple):
    name: str  # PAGE.HEADING, and .2 for the second of its language there
    language: str
    text: str


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def blocks_of(page):
    title = str(page.relative_to(ROOT).with_suffix("")).removeprefix("docs/").replace("/", "-")
    text, seen = page.read_text(), Counter()
    assert "```" not in FENCED.sub("", text), f"{page} has a fence that is not closed"
    for match in FENCED.finditer(text):
        language, code = match.groups()
        name = f"{title}.{anchor_of(HEADING.findall(FENCED.sub('', text[: match.start()]))[-1])}"
        seen[name, language] += 1
        count = seen[name, language]
        yield Block(name if count == 1 else f"{name}.{count}", language, code)


BLOCKS = [block for page in PAGES for block in blocks_of(page)]


def written_in(language):
    return {block.name: block.text for block in BLOCKS if block.language == language}


def succeed(command, folder, environment):
    done = subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def compile_c(source, program, *flags):
    """It is linked to the build's library."""
    strict = ["-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include", f"-I{ROOT}/src"]
    linking = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lsluice"]
    succeed(["cc", *strict, "-xc", source, "-o", program, *linking, *flags], program.parent, None)
    return program
