"""Getting onto Sluice: the first build, PyTorch's variables, the fallback, and torchrun.

These import torch themselves, since when that happens is part of the test.
"""

# ruff: noqa: PLC0415

import copy
import os
import sys

import pytest

pytestmark = pytest.mark.gpu

NO_CACHE = {"XDG_CACHE_HOME": "{scratch}"}
SLUICE_RUN = ["sluice", "run", "--"]


def torchrun(ranks):
    module = [sys.executable, "-m", "torch.distributed.run"]
    return [*SLUICE_RUN, *module, "--standalone", f"--nproc-per-node={ranks}"]


def said(text, times, ranks=1):
    def check(output):
        assert output.count(text) == times, output
        assert output.count("1 passed") == ranks, output

    return check


def prove_the_adapter():
    import torch
    from proof import take

    take(1)
    assert torch.cuda.get_allocator_backend() == "sluice"


@pytest.mark.process(
    launcher=torchrun(8),
    env=NO_CACHE,
    install=False,
    slow=True,
    check=said("sluice: compiling", 1, ranks=8),
)
def test_eight_ranks_build_the_adapter_once():
    prove_the_adapter()


@pytest.mark.process(env=NO_CACHE, install=False, check=said("sluice: ", 0))
def test_a_program_that_keeps_off_the_gpu_builds_nothing():
    import sluice
    import torch

    sluice.install()
    assert torch.ones(2).sum() == 2
    assert torch.cuda.is_available()


@pytest.mark.process(install=False)
def test_install_is_refused_once_pytorch_has_started():
    import sluice
    import torch

    torch.empty(1, device="cuda")
    with pytest.raises(sluice.Error, match="PyTorch"):
        sluice.install()


@pytest.mark.process(
    env={"PYTORCH_ALLOC_CONF": "backend:native,expandable_segments:True,max_split_size_mb:64"},
    install=False,
)
def test_install_after_pinning_memory_with_pytorchs_own_settings():
    import sluice
    import torch

    sluice.install()
    pinned = torch.ones(4).pin_memory()
    prove_the_adapter()
    assert pinned.cuda().sum() == 4


@pytest.mark.process(env={"PYTORCH_CUDA_ALLOC_CONF": "per_process_memory_fraction:0.001"})
def test_the_fraction_in_pytorchs_variable_holds():
    import torch

    with pytest.raises(torch.OutOfMemoryError, match="fraction of 0.001"):
        torch.empty(torch.cuda.mem_get_info()[1] // 500, dtype=torch.uint8, device="cuda")


def use_the_fallback():
    import sluice
    import torch
    from proof import MIB, filled, take

    assert torch.cuda.is_available()
    tensor = take(64 * MIB).fill_(1)
    assert torch.cuda.get_allocator_backend() == "cudaMallocAsync"
    assert torch.cuda.memory_allocated() == sluice.stats(tag="pytorch").in_use == 64 * MIB
    with pytest.raises(torch.OutOfMemoryError):
        take(1 << 40)
    filled(tensor, 1)
    del tensor
    torch.cuda.empty_cache()
    assert sluice.stats().held == 0


FELL_BACK = said("Sluice serves PyTorch's cudaMallocAsync backend instead, which lacks", 1)


@pytest.mark.process(env={**NO_CACHE, "CXX": "no-such-compiler"}, install=False, check=FELL_BACK)
def test_without_a_compiler_install_falls_back():
    import sluice
    import torch  # noqa: F401 (it has chosen its allocator by now)

    sluice.install()
    use_the_fallback()


@pytest.mark.process(
    launcher=[*SLUICE_RUN, sys.executable],
    env={**NO_CACHE, "CXX": "false"},
    install=False,
    check=FELL_BACK,
)
def test_with_a_failing_compiler_the_launcher_falls_back():
    use_the_fallback()


def train_like_one_process(wrap, backend):
    """Each rank takes its part of a batch, so the averaged gradients are a lone model's."""
    import torch
    from proof import same, served

    prove_the_adapter()
    torch.distributed.init_process_group(backend)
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
    torch.distributed.destroy_process_group()


def ddp(model):
    import torch

    return torch.nn.parallel.DistributedDataParallel(model)


@pytest.mark.process(launcher=torchrun(2), install=False, slow=True)
def test_ddp_on_two_ranks_by_gloo():
    train_like_one_process(ddp, "gloo")


@pytest.mark.process(launcher=torchrun(1), install=False, slow=True)
def test_ddp_by_nccl():
    train_like_one_process(ddp, "nccl")
    assert os.environ["NCCL_GRAPH_REGISTER"] == "0"


@pytest.mark.process(launcher=torchrun(1), install=False, slow=True)
@pytest.mark.parametrize("wrapper", ["FullyShardedDataParallel", "fully_shard"])
def test_fsdp_by_nccl(wrapper):
    from torch.distributed import fsdp

    train_like_one_process(getattr(fsdp, wrapper), "nccl")
