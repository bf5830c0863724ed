"""Getting onto Sluice: the first build, PyTorch's variables, the fallback, and torchrun.

These import torch themselves, since when that happens is part of the test.
"""

import atexit
import copy
import os
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

NO_CACHE = {"XDG_CACHE_HOME": "{scratch}"}
SLUICE_RUN = ["sluice", "run", "--"]


def torchrun(ranks):
    module = [sys.executable, "-m", "torch.distributed.run"]
    return [*SLUICE_RUN, *module, "--standalone", f"--nproc-per-node={ranks}"]


def own_process(name, **options):
    return pytest.mark.process(name, install=False, **options)


@own_process("eight", launcher=torchrun(8), ranks=8, env=NO_CACHE, says=("sluice: compiling", 1))
def test_eight_ranks_build_the_adapter_once():
    from proof import prove_the_adapter

    prove_the_adapter()


@own_process("late")
def test_install_is_refused_once_pytorch_has_started():
    import sluice
    import torch

    torch.empty(1, device="cuda")
    with pytest.raises(sluice.Error, match="PyTorch"):
        sluice.install()


@own_process("native", env={"PYTORCH_CUDA_ALLOC_CONF": "backend:native"}, says=("left alone", 1))
def test_a_named_backend_is_left_alone():
    import sluice
    import torch

    sluice.install()
    torch.empty(1, device="cuda")
    assert torch.cuda.get_allocator_backend() == "native"


WITH_SETTINGS = own_process(
    "settings",
    env={
        "SLUICE": "prealloc=128MiB",
        "PYTORCH_ALLOC_CONF": "expandable_segments:True,max_split_size_mb:64,"
        "per_process_memory_fraction:0.05",
    },
)


@WITH_SETTINGS
def test_the_adapter_waits_for_the_first_cuda_tensor():
    import sluice
    import torch
    from proof import prove_the_adapter

    sluice.install()
    assert torch.cuda.is_available()
    ones = torch.ones(4)
    assert "/torch-2." not in Path("/proc/self/maps").read_text()
    pinned = ones.pin_memory()  # which may start CUDA from C++
    prove_the_adapter()
    assert "/torch-2." in Path("/proc/self/maps").read_text()
    assert pinned.cuda().sum() == 4


@WITH_SETTINGS
def test_the_fraction_in_pytorchs_variable_holds():
    import sluice
    import torch
    from proof import prove_the_adapter, take

    sluice.install()
    prove_the_adapter()
    with pytest.raises(torch.OutOfMemoryError, match=r"fraction of 0\.05"):
        take(torch.cuda.mem_get_info()[1] // 10)


@WITH_SETTINGS
def test_empty_cache_keeps_a_reservation():
    import sluice
    import torch
    from proof import MIB, take

    sluice.install()
    take(256 * MIB)
    torch.cuda.empty_cache()
    assert sluice.stats().held == 128 * MIB


@own_process("watched")
def test_the_history_and_observers_may_come_before_any_tensor():
    import sluice
    import torch
    from proof import take

    sluice.install()
    seen = []
    torch.cuda.memory._record_memory_history(stacks="python")
    torch._C._cuda_attach_out_of_memory_observer(lambda *values: seen.append(values))
    kept = take(1000)
    with pytest.raises(torch.OutOfMemoryError):
        take(1 << 50)
    entries = torch.cuda.memory._snapshot()["device_traces"][0]
    assert [(each["action"], each["size"]) for each in entries[:2]] == [
        ("alloc", kept.numel()),
        ("oom", 1 << 50),
    ]
    assert len(seen) == 1


def use_the_fallback():
    import sluice
    import torch
    from proof import MIB, filled, take

    assert torch.cuda.is_available()
    torch.ones(4).pin_memory()  # which starts the allocator that PyTorch has chosen
    tensor = take(64 * MIB).fill_(1)
    assert torch.cuda.get_allocator_backend() == "cudaMallocAsync"
    assert torch.cuda.memory_allocated() == sluice.stats(tag="pytorch").in_use == 64 * MIB
    with pytest.raises(torch.OutOfMemoryError):
        take(1 << 40)
    sluice.install(limit="256MiB")
    with pytest.raises(torch.OutOfMemoryError):
        take(512 * MIB)
    filled(tensor, 1)
    torch.cuda._sleep(400_000_000)
    del tensor
    torch.cuda.empty_cache()
    assert torch.cuda.current_stream().query()
    assert sluice.stats().held == 0


FELL_BACK = ("Sluice serves PyTorch's cudaMallocAsync backend instead, which lacks", 1)


@own_process("no compiler", env={**NO_CACHE, "CXX": "no-such-compiler"}, says=FELL_BACK)
def test_without_a_compiler_install_falls_back():
    import sluice
    import torch  # noqa: F401 (it has chosen its allocator by now)

    sluice.install()
    use_the_fallback()


@pytest.mark.parametrize(
    "compiler",
    [
        pytest.param(
            name, marks=own_process(f"after {name}", env={**NO_CACHE, "CXX": name}, says=FELL_BACK)
        )
        for name in ("no-such-compiler", "false")
    ],
)
def test_install_falls_back_after_the_driver_has_started(compiler):
    import sluice
    import torch

    assert torch.cuda.is_available()
    sluice.install()
    use_the_fallback()


@own_process("no way", env={**NO_CACHE, "CXX": "false"})
def test_with_no_way_onto_sluice_no_tensor_is_made(monkeypatch):
    import sluice
    import torch
    from sluice._torch import _backends

    monkeypatch.setattr(_backends.Backends, "find", lambda *_: None)  # as in a stripped PyTorch
    sluice.install(limit="1GiB")
    for _ in range(2):
        with pytest.raises(sluice.Error, match="PyTorch cannot be put on Sluice"):
            torch.empty(1, device="cuda")


@own_process(
    "bad compiler",
    launcher=[*SLUICE_RUN, sys.executable],
    env={**NO_CACHE, "CXX": "false"},
    says=FELL_BACK,
)
def test_with_a_failing_compiler_the_launcher_falls_back():
    use_the_fallback()


def train_like_one_process(wrap, backend):
    """Each rank takes its part of a batch, so the averaged gradients are a lone model's."""
    import torch
    from proof import prove_the_adapter, same, served

    prove_the_adapter()
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group(backend)
        atexit.register(torch.distributed.destroy_process_group)
    torch.manual_seed(0)
    layers = (torch.nn.Linear(512, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 8))
    alone = torch.nn.Sequential(*layers).cuda()
    models = (wrap(copy.deepcopy(alone)), alone)
    optimizers = [torch.optim.SGD(model.parameters(), lr=0.1) for model in models]
    ranks, rank = int(os.environ["WORLD_SIZE"]), int(os.environ["RANK"])
    for _ in range(5):
        batch = torch.randn(32, 512, device="cuda")
        for model, optimizer, part in zip(models, optimizers, (batch.chunk(ranks)[rank], batch)):
            optimizer.zero_grad()
            served(model(part)).square().mean().backward()
            optimizer.step()
        torch.cuda.empty_cache()
    same(*(model(batch) for model in models))


def ddp(model):
    import torch

    return torch.nn.parallel.DistributedDataParallel(model)


@own_process("gloo", launcher=torchrun(2), ranks=2)
def test_ddp_on_two_ranks_by_gloo():
    train_like_one_process(ddp, "gloo")


@own_process("nccl", launcher=torchrun(1))
def test_ddp_by_nccl():
    train_like_one_process(ddp, "nccl")
    assert os.environ["NCCL_GRAPH_REGISTER"] == "0"


@own_process("nccl", launcher=torchrun(1))
@pytest.mark.parametrize("wrapper", ["FullyShardedDataParallel", "fully_shard"])
def test_fsdp_by_nccl(wrapper):
    from torch.distributed import fsdp

    train_like_one_process(getattr(fsdp, wrapper), "nccl")
