"""The recorded workloads, verified on the simulated card and on the GPU."""

import json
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


@pytest.fixture(scope="module", params=TRACES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def replay(sluice, name):
    def run(*arguments, status=0):
        result = sluice("replay", FOLDER / f"{name}.csv.gz", "--json", *arguments)
        assert result.returncode == status, result.stdout + result.stderr
        return json.loads(result.stdout)

    return run


@pytest.fixture(scope="module")
def least(replay):
    """Found on the simulated card, where a trial needs no context."""
    return replay(*SIMULATED, "--least")["least_memory"]


def check_verified(report, card):
    assert report["simulated"] == bool(card)
    assert report["wrong_words"] == 0
    assert report["checked_words"] * 4 > report["peak_in_use"]
    assert 0 <= report["free_memory_fall"] - report["held"] <= (0 if card else PAGE_TABLES)


@each_card
def test_verifies_by_default_with_no_host_wait(replay, name, card):
    report = replay(*card, "--verify")
    check_verified(report, card)
    assert (report["events"], report["peak_in_use"]) == TRACES[name]
    assert report["host_waits"] == 0


@each_card
def test_verifies_at_the_least_memory(replay, least, card):
    report = replay(*card, "--verify", "--limit", f"{least}B")
    check_verified(report, card)
    assert report["peak_in_use"] <= report["peak_held"] <= least <= 1.03 * report["peak_in_use"]


def test_does_not_fit_just_below_the_least_memory(replay, least):
    assert not replay(*SIMULATED, "--limit", f"{least - 2 * MIB}B", status=1)["fits"]
