"""The recorded workloads, verified on the simulated card and on the GPU."""

import functools
import json
import warnings
from pathlib import Path

import pytest

MIB = 2**20
FOLDER = Path(__file__).parents[2] / "bench/traces"
SIMULATED = ("--simulate", "80GiB")

# Events, and the peak in use.
TRACES = {
    "cupy_analytics": (18820, 6031294215),
    "detection_train": (57555, 13596140673),
    "gnn_train": (24338, 11718465416),
    "jax_train": (53672, 13849698012),
    "llm_finetune": (58278, 28940886664),
    "llm_generate": (123007, 5727246456),
    "llm_lora_checkpointed": (62964, 9123881632),
    "model_server": (65111, 14077714435),
    "moe_train": (64218, 16968713416),
    "resnet_train": (23751, 6106098079),
    "video_superres": (11536, 14210947955),
}

# What the real driver may take beyond `held`, for its page tables.
PAGE_TABLES = 64 * MIB

each_card = pytest.mark.parametrize(
    "card",
    [pytest.param(SIMULATED, id="simulated"), pytest.param((), id="gpu", marks=pytest.mark.gpu)],
)


each_trace = pytest.mark.parametrize("name", TRACES)


@pytest.fixture(scope="module")
def replay(sluice):
    def run(name, *arguments):
        result = sluice("replay", FOLDER / f"{name}.csv.gz", "--json", *arguments)
        assert result.stdout, result.stderr
        report = json.loads(result.stdout)
        assert report.get("wrong_words", 0) == 0
        assert result.returncode == (0 if report["fits"] else 1)
        return report

    return run


@pytest.fixture(scope="module")
def least_memory(replay):
    """Found on the simulated card, where a trial needs no context."""

    @functools.cache
    def find(name, *settings):
        return replay(name, *SIMULATED, "--least", *settings)["least_memory"]

    return find


def check_verified(report, card):
    assert report["fits"], report["error"]
    assert report["simulated"] == bool(card)
    assert report["checked_words"] * 4 > report["peak_in_use"]
    assert 0 <= report["free_memory_fall"] - report["held"] <= (0 if card else PAGE_TABLES)


@each_trace
@each_card
def test_verifies_by_default_with_no_host_wait(replay, name, card):
    report = replay(name, *card, "--verify")
    check_verified(report, card)
    assert (report["events"], report["peak_in_use"]) == TRACES[name]
    assert report["host_waits"] == 0


@each_trace
def test_verifies_at_the_least_memory_and_does_not_fit_below(replay, least_memory, name):
    least = least_memory(name)
    report = replay(name, *SIMULATED, "--verify", "--limit", f"{least}B")
    check_verified(report, SIMULATED)
    assert report["peak_in_use"] <= report["peak_held"] <= least <= 1.03 * report["peak_in_use"]
    assert not replay(name, *SIMULATED, "--limit", f"{least - 2 * MIB}B")["fits"]


@each_trace
@pytest.mark.gpu
def test_verifies_near_the_least_memory_behind_running_kernels(replay, least_memory, name):
    """Placement depends on how far the GPU lags, so the exact limit may be a few pages short."""
    least, most = least_memory(name), int(1.03 * TRACES[name][1])
    for limit in least, least + (most - least) // 4, most:
        report = replay(name, "--verify", "--limit", f"{limit}B")
        if report["fits"]:
            break
        warnings.warn(f"{name} does not fit in {limit // MIB} MiB behind kernels", stacklevel=1)
    check_verified(report, ())
    assert report["peak_held"] <= limit


@pytest.mark.parametrize("name", ["cupy_analytics", "model_server"])
@each_card
def test_deterministic_verifies_at_exactly_the_least_memory(replay, least_memory, name, card):
    least = least_memory(name, "--deterministic=true")
    report = replay(name, *card, "--verify", "--deterministic=true", "--limit", f"{least}B")
    check_verified(report, card)
