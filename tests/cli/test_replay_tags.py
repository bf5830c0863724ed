"""Replaying what Sluice's own traces add: tags, devices and recorded streams."""

import json

import pytest

MIB = 1 << 20
HEADER = "Thread,Time,Action,Pointer,Size,Stream,Device,Tag,RecordedStreams\n"


def row(action, pointer, size=512, tag="", device=0, recorded=""):
    return f"7,00:00:00.000001,{action},{pointer:#x},{size},0x10,{device},{tag},{recorded}\n"


@pytest.fixture
def replay(sluice):
    def run(rows, *flags, status=0, **keywords):
        flags = "--simulate", "8GiB", "--json", *flags
        result = sluice("replay", "-", *flags, input=HEADER + "".join(rows), **keywords)
        assert result.returncode == status, result.stderr
        return {**json.loads(result.stdout or "{}"), "stderr": result.stderr}

    return run


@pytest.mark.parametrize(
    ("tags", "pages"),
    [
        (["", "", ""], 1),
        (["a", "b", "", "a"], 3),
        (["'=a", "=a", r"\x3da", '"=a"', "=a "], 1),
        (["''a", "a", '"a "'], 3),
        ([r"a\\b", r"a\b"], 1),
        (['"a,""b"', r"a\x2c\x22b"], 1),
        (["x" * 255, r"\x78" * 255], 1),
    ],
)
def test_each_tag_has_pages_of_its_own(replay, tags, pages):
    report = replay([row("allocate", i + 1, tag=tag) for i, tag in enumerate(tags)], "--least")
    assert report["least_memory"] == report["peak_held"] == pages * 2 * MIB


def test_a_tag_that_is_too_long_is_refused(replay):
    report = replay([row("allocate", 1, tag="x" * 256)], status=2)
    assert "line 2: Tag" in report["stderr"]
    assert "longer than the limit of 255 bytes" in report["stderr"]


def test_a_job_may_go_through_more_tags_than_can_exist_at_once(replay):
    rows = [row("allocate", 2, tag="kept")]
    rows += [row(action, 1, tag=f"t{i}") for i in range(1100) for action in ("allocate", "free")]
    report = replay(rows)
    assert (report["events"], report["stderr"]) == (2201, "")
    assert report["warm_passes"] > 0


def test_one_device_is_replayed_at_a_time(replay):
    rows = [row("allocate", 1, 100, device=3), row("allocate", 2, 7), row("free", 1, 100, device=3)]
    first = replay(rows)
    assert (first["events"], first["peak_in_use"]) == (2, 100)
    assert "this is device 3; skipped 1 row of others" in first["stderr"]
    assert replay(rows, "--device", "0")["peak_in_use"] == 7
    assert "no rows of device 1" in replay(rows, "--device", "1", status=2)["stderr"]
    assert "'a' is not a device's number" in replay(rows, "--device", "a", status=2)["stderr"]


@pytest.mark.parametrize("flags", [(), ("--verify",)])
def test_a_block_recorded_on_another_stream_is_not_reused_without_asking_the_driver(replay, flags):
    def run(recorded):
        pair = row("allocate", 1, 16 * MIB), row("free", 1, 16 * MIB, recorded=recorded)
        return replay(pair * 4, *flags)

    assert (run("")["streams"], run("")["warm_driver_calls"]) == (1, 0)
    assert run("0x20 0x30")["streams"] == 3
    assert run("0x20 0x30")["warm_driver_calls"] > 0


@pytest.mark.parametrize("name", ["recordedstreams", "Recorded Streams", "RECORDED_STREAMS"])
def test_the_header_may_have_been_retyped(sluice, name):
    log = (
        HEADER.replace("RecordedStreams", name) + row("allocate", 1) + row("free", 1, recorded="2")
    )
    assert (
        json.loads(sluice("replay", "-", "--simulate", "1GiB", "--json", input=log).stdout)[
            "streams"
        ]
        == 2
    )


def test_a_killed_writer_loses_only_its_last_row(replay):
    last = row("allocate", 0x200, 4096, tag='"a b"')
    for length in [*range(1, 40, 6), *range(40, len(last) - 1)]:
        report = replay([row("allocate", 1), last[:length]])
        assert (report["events"], report["peak_in_use"]) == (1, 512), last[:length]
        assert "cut short" in report["stderr"]
    assert replay([row("allocate", 1), last[:-1]])["events"] == 2


def test_zeros_are_padding_only_at_the_end(replay):
    assert replay([row("allocate", 1), "\0" * 200_000])["events"] == 1
    assert "a NUL byte" in replay(["\0" * 200_000, row("allocate", 1)], status=2)["stderr"]


def test_a_replay_is_not_traced_by_the_setting_that_recorded_it(replay, tmp_path):
    replay([row("allocate", 1)], "--least", env={"SLUICE": f"trace={tmp_path}/t.csv"})
    assert list(tmp_path.iterdir()) == []
