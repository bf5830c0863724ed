from xml.etree import ElementTree

import pytest
from chart import LINE_HEIGHT, chart
from show import merge

SVG = "{http://www.w3.org/2000/svg}"


def run(part, cells, settings=""):
    machine = {"name": "A <card> & co", "libraries": {}}
    figures = {
        name: {"t": {"peak_in_use": 100, "events": 1, **cell}} for name, cell in cells.items()
    }
    return {
        "simulated": False,
        "settings": settings,
        "machine": machine,
        "failures": [],
        part: figures,
    }


TIMES = {"sluice": 30, "torch": 300, "rmm-pool": 301}
REPLAY = run("replay", {name: {"warm_ns": ns, "cold_held": 150} for name, ns in TIMES.items()})
LEAST = run("least", {name: {"least_memory": 100} for name in TIMES})


def test_marks_lie_at_their_ticks_and_labels_keep_apart():
    picture = ElementTree.fromstring(chart(merge([REPLAY, LEAST])))
    texts = {text.text: text for text in picture.iter(f"{SVG}text")}
    assert "Geometric means of 1 traces, A <card> & co" in texts
    least, held = picture.findall(f"{SVG}g")[-1].findall(f"{SVG}circle")
    assert (least.get("cx"), held.get("cx")) == (texts["1"].get("x"), texts["1.5"].get("x"))
    assert held.get("cy") == texts["30"].get("y") == texts["Sluice"].get("y")
    gap = float(texts["PyTorch"].get("y")) - float(texts["RMM pool"].get("y"))
    assert gap == pytest.approx(LINE_HEIGHT, abs=0.2)


def test_runs_with_other_settings_are_not_merged():
    with pytest.raises(ValueError, match="differ"):
        merge([REPLAY, {**LEAST, "settings": "slack=0"}])
