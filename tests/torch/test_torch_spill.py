"""Spilling under the launcher, where live pages move."""

import sys
import time

import pytest

pytest.importorskip("torch.cuda")
import sluice
import torch
from gate_count import compare_launches

SPILLING = {
    "launcher": ["sluice", "run", "--spill", "8GiB", "--", sys.executable],
    "says": ("live pages stay put", 0),
}
LOOPBACK_ONLY = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"}

pytestmark = [pytest.mark.gpu, pytest.mark.process("spill", **SPILLING)]
beside_nccl = pytest.mark.process(
    "spill beside NCCL", env={**LOOPBACK_ONLY, "NCCL_DEBUG": "WARN"}, **SPILLING
)


def train(steps, seconds_a_step=0.0):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(4096, 4096, device="cuda") for _ in range(6)]
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = model(torch.randn(128, 4096, device="cuda")).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        time.sleep(seconds_a_step)
    return losses


def test_training_gives_the_same_bits_with_a_third_spilled():
    expected = train(30)
    peak = sluice.stats().peak_in_use
    torch.cuda.empty_cache()
    sluice.install(limit=f"{peak * 2 // 3 >> 20}MiB")
    assert train(30, 0.05) == expected  # for long enough that pages are traded
    assert sluice.stats().peak_spilled >= peak // 3


def repeat_while_pages_go_out_and_back(work):
    """Gives the number of times."""
    times = 0
    for limit, has_moved in (
        ("128MiB", lambda now: now.held <= now.limit),
        (None, lambda now: not now.spilled),
    ):
        sluice.install(limit=limit)
        deadline = time.monotonic() + 20
        while not has_moved(sluice.stats()):
            assert time.monotonic() < deadline, sluice.stats()
            work()
            torch.cuda.synchronize()
            times += 1
    assert times > 1
    return times


def test_a_graph_survives_its_pages_going_out_and_back():
    weights = torch.arange(1 << 26, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        weights.copy_(weights + 1)
    replays = repeat_while_pages_go_out_and_back(graph.replay)
    assert torch.equal(weights, torch.arange(1 << 26, device="cuda") + replays)


def square():
    return torch.rand(256, 256, device="cuda")


LIBRARIES = {
    "PyTorch": lambda: square().sort()[0].cumsum(0),
    "cuBLAS": lambda: square().half() @ square().half(),
    "cuDNN": lambda: torch.nn.functional.conv2d(
        square().view(4, 16, 32, 32), square().view(256, 16, 4, 4)
    ),
    "cuFFT": lambda: torch.fft.fft2(square()),
    "cuSOLVER": lambda: torch.linalg.qr(square()),
    "cuSPARSE": lambda: square().to_sparse_csr() @ square(),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_gate_sees_every_kernel_that_the_profiler_does(library, tmp_path):
    kernels, launches = compare_launches(LIBRARIES[library], tmp_path)
    assert len(kernels) == launches, kernels


def test_the_gate_sees_every_launch_of_a_graph(tmp_path):
    numbers = square()
    numbers.sin_().cos_()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        numbers.sin_().cos_()

    def replay_three_times():
        for _ in range(3):
            graph.replay()

    kernels, launches = compare_launches(replay_three_times, tmp_path)
    assert len(kernels) - launches == 3, kernels  # each replay is one launch of two kernels


def test_the_gate_sees_every_kernel_of_triton(tmp_path):
    import triton
    import triton.language as tl

    @triton.jit
    def count_up(numbers):
        places = tl.arange(0, 256)
        tl.store(numbers + places, places)

    numbers = torch.empty(256, dtype=torch.int32, device="cuda")
    kernels, _ = compare_launches(lambda: count_up[(1,)](numbers), tmp_path)
    assert kernels == ["count_up"]


def test_the_gate_sees_every_kernel_of_cupy(tmp_path):
    """It launches what it compiles through the driver, and CUB's sum through its own runtime."""
    import cupy

    numbers = cupy.ones(1 << 16, "float32")
    kernels, _ = compare_launches(lambda: cupy.sum(numbers + numbers), tmp_path)
    assert any("cupy_add" in name for name in kernels), kernels


@pytest.fixture(scope="module")
def nccl():
    """Gives a function, so that only the tests' own process starts NCCL."""
    distributed = torch.distributed

    def start():
        if not distributed.is_initialized():
            store, device = distributed.HashStore(), torch.device("cuda", 0)
            distributed.init_process_group(
                "nccl", store=store, rank=0, world_size=1, device_id=device
            )
        return distributed

    yield start
    if distributed.is_initialized():
        distributed.destroy_process_group()


# With one rank, most collectives are a copy or nothing. These two launch a kernel: the first
# through the runtime, and the second, a send and a receive, through the driver.
@beside_nccl
def test_the_gate_sees_a_reduction_of_nccl(nccl, tmp_path):
    distributed, numbers = nccl(), square()
    doubling = distributed._make_nccl_premul_sum(2.0)
    kernels, _ = compare_launches(lambda: distributed.all_reduce(numbers, doubling), tmp_path)
    assert any("oneRankReduce" in name for name in kernels), kernels


@beside_nccl
def test_the_gate_sees_an_exchange_of_nccl(nccl, tmp_path):
    distributed, sent, received = nccl(), square(), square()
    kernels, _ = compare_launches(lambda: distributed.all_to_all([received], [sent]), tmp_path)
    assert any("nccl" in name for name in kernels), kernels


@beside_nccl
def test_nccl_exchanges_blocks_whose_pages_go_out_and_back(nccl):
    distributed = nccl()
    sent = torch.arange(1 << 24, device="cuda")
    received = torch.empty_like(sent)

    def exchange_and_count():
        distributed.all_to_all([received], [sent])
        torch.add(received, 1, out=sent)

    exchange_and_count()
    exchanges = 1 + repeat_while_pages_go_out_and_back(exchange_and_count)
    assert torch.equal(sent, torch.arange(1 << 24, device="cuda") + exchanges)
