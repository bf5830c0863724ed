"""The page in a real browser. Each view is saved in the folder $SLUICE_SCREENSHOTS, if set."""

import itertools
import os
import re
from pathlib import Path

import browser as chromium
import colours
import pytest
from jobs import GIB, MIB, Job, training

TRACES = Path(__file__).parents[2] / "bench/traces"
HOSTILE = (
    "<script>document.title='run'</script>",
    "<img src=missing.png onerror=alert(1)>",
    "\" onmouseover=\"x' y='&amp;",
    "</style></title></svg><!--",
    "W" * 255,
)
STATE = "Action,Pointer,Size,Tag,RangeState\n" + "".join(
    f"allocate,{i + 1:#x},{(i % 7 + 1) * MIB},{'ab'[i % 2]},{i % 6 + 1}\n" for i in range(60)
)

# Every line of text that is drawn, as [text, left, top, right, bottom].
TEXT_BOXES = """(() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), boxes = [];
  const range = document.createRange();
  while (walker.nextNode()) {
    range.selectNodeContents(walker.currentNode);
    const text = walker.currentNode.data.trim();
    for (const r of text ? range.getClientRects() : [])
      if (r.width > 0) boxes.push([text, r.left, r.top, r.right, r.bottom]);
  }
  return boxes;
})()"""
SPILLS = """[document.documentElement, ...document.querySelectorAll('section, dl div')]
  .filter(e => e.scrollWidth > e.clientWidth).map(e => e.id || e.tagName)"""
AXES = """[...document.querySelectorAll('.chart')].flatMap(chart => ['x', 'y'].map(side => [
  chart.querySelector('.title.' + side).textContent,
  [...chart.querySelectorAll(`.axis.${side} span`)].map(e => e.textContent)]))"""


def extremes():
    job = Job(microseconds_a_call=3_000_000_000)
    for size in 1, 1023, 1500 * GIB:
        job.free(job.alloc(size))
    job.alloc(1)
    return job


JOBS = {
    "recorded": (TRACES / "video_superres.csv.gz").read_bytes(),
    "tags": str(training(leak=3 * MIB, tags=[*"abcdefg", "activations"])),
    "hostile": str(training(tags=HOSTILE, leak=MIB)),
    "no_times": str(training(microseconds_a_call=0)),
    "extremes": str(extremes()),
    "state": STATE,
}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not chromium.PROGRAM:
        pytest.skip("no Chromium")
    running = chromium.Browser(tmp_path_factory.mktemp("profile"))
    yield running
    running.close()


@pytest.fixture(scope="module")
def pages(draw, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    for name, trace in JOBS.items():
        (folder / f"{name}.html").write_text(draw(trace), encoding="utf-8")
    return {name: folder / f"{name}.html" for name in JOBS}


def overlaps(browser):
    return [
        (a[0], b[0])
        for a, b in itertools.combinations(browser.evaluate(TEXT_BOXES), 2)
        if min(a[3], b[3]) - max(a[1], b[1]) > 1 and min(a[4], b[4]) - max(a[2], b[2]) > 1
    ]


def requests(browser):
    urls = [event["request"]["url"] for event in browser.heard("Network.requestWillBeSent")]
    return [url for url in urls[1:] if not url.startswith("data:")]


def errors(browser):
    return browser.heard("Runtime.exceptionThrown") + browser.heard("Log.entryAdded")


def test_the_checks_catch_a_bad_page(browser, tmp_path):
    path = tmp_path / "bad.html"
    path.write_text(
        "<!doctype html><img src=missing.png><script>missing()</script>"
        "<p style='width:900px;margin-bottom:-14px'>one<p style='margin:0'>two"
    )
    browser.look(360, "light")
    browser.open(path)
    assert requests(browser) == [(tmp_path / "missing.png").as_uri()]
    assert browser.heard("Runtime.exceptionThrown")
    assert overlaps(browser) == [("one", "two")]
    assert browser.evaluate(SPILLS) == ["HTML"]
    assert colours.difference("rgb(214, 39, 40)", "rgb(44, 160, 44)") < 15  # a common red and green


@pytest.mark.parametrize("name", JOBS)
def test_every_view_is_self_contained_and_tidy(browser, pages, name):
    browser.open(pages[name])
    for width, scheme in (
        (1280, "light"),
        (1280, "dark"),
        (700, "light"),
        (360, "light"),
        (360, "dark"),
    ):
        browser.look(width, scheme)
        if folder := os.environ.get("SLUICE_SCREENSHOTS"):
            browser.screenshot(Path(folder) / f"{name}-{width}-{scheme}.png")
        assert overlaps(browser) == [], width
        assert browser.evaluate(SPILLS) == [], width
    assert requests(browser) == []
    assert errors(browser) == []

    axes = browser.evaluate(AXES)
    assert len(axes) == {"state": 2, "no_times": 6}.get(name, 8)
    for title, labels in axes:
        unit = r"[kM]?" if "calls" in title else r" ([KMGT]iB|B|[µmk]?s|min|h)"
        assert len(set(labels)) == len(labels) >= 2
        assert all(re.fullmatch(rf"[\d.]+{unit}|never", label) for label in labels), labels


def test_the_chart_can_be_switched_from_time_to_calls(browser, pages):
    shown = "document.querySelector('#time').innerText.split('\\n')"
    browser.open(pages["recorded"])
    browser.look(360, "light")
    assert {"time", "calls"} & set(browser.evaluate(shown)) == {"time"}
    browser.evaluate("document.querySelector('[for=by-calls]').click()")
    assert {"time", "calls"} & set(browser.evaluate(shown)) == {"calls"}
    assert overlaps(browser) == []


def test_names_stay_text(browser, pages):
    browser.open(pages["hostile"])
    shown = browser.evaluate("[...document.querySelectorAll('#tags bdi')].map(e => e.textContent)")
    assert sorted(shown) == sorted(HOSTILE)
    assert browser.evaluate("document.querySelectorAll('script, img, [onmouseover]').length") == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_colours_can_be_told_apart(browser, pages, scheme):
    def style(selector, name):
        elements = f"[...document.querySelectorAll('{selector}')]"
        return sorted(set(browser.evaluate(f"{elements}.map(e => getComputedStyle(e).{name})")))

    browser.open(pages["tags"])
    browser.look(1280, scheme)
    (card,) = style("section", "backgroundColor")
    assert (colours.xyz(card)[1] > 0.5) == (scheme == "light")
    keys = style("#addresses .legend i", "backgroundColor")
    assert len(keys) == 8  # six series, trapped and free
    assert set(style("#addresses path", "fill")) <= set(keys)
    for one, other in itertools.combinations(keys, 2):
        assert colours.difference(one, other) >= 15, (one, other)
    for one, other in itertools.combinations([card, *style("#lifetimes i", "backgroundColor")], 2):
        assert colours.difference(one, other) >= 10, (one, other)
    for ink in style("h1, h1 strong, td, th, .note, .axis span", "color"):
        assert colours.contrast(ink, card) >= 4.5, ink


def test_the_marks_stand_where_the_axes_say(browser, draw, tmp_path):
    job = Job(microseconds_a_call=1_000_000)
    job.alloc(GIB, "low")
    job.free(job.alloc(3 * GIB, "high"))  # from 1 s to 2 s
    job.free(job.alloc(1, "low"))
    path = tmp_path / "page.html"
    path.write_text(draw(str(job)), encoding="utf-8")
    browser.open(path)
    browser.look(1280, "light")
    series_at = """((time, size, dx, dy) => {
      const tick = text => [...document.querySelectorAll('.time .axis span')]
        .find(e => e.textContent == text).getBoundingClientRect();
      const x = tick(time), y = tick(size);
      return document.elementsFromPoint(x.x + x.width / 2 + dx, y.y + y.height / 2 + dy)
        .map(e => e.getAttribute('class')).find(name => /^s\\d/.test(name)) ?? null;
    })"""
    for place, expected in {
        "'1 s', '1 GiB', 5, 3": "s0",
        "'1 s', '1 GiB', 5, -3": "s1",
        "'1 s', '1 GiB', -5, -3": None,
        "'2 s', '4 GiB', -5, 3": "s1",
        "'2 s', '4 GiB', -5, -3": None,
        "'2 s', '4 GiB', 5, 3": None,
    }.items():
        assert browser.evaluate(f"{series_at}({place})") == expected, place
