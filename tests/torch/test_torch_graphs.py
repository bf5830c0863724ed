"""CUDA graphs, pools and torch.compile."""

import copy
import gc
import subprocess

import pytest

pytest.importorskip("torch.cuda")
import sluice
import torch
from proof import MIB, await_held, filled, is_block, same, served, take

pytestmark = pytest.mark.gpu


def replay_in_a_crowd(*graphs):
    """Whatever Sluice takes to be free is given back, then taken by tensors that must survive."""
    torch.cuda.empty_cache()
    crowd = [take(size).fill_(9) for size in (512, 4096, MIB // 2, 8 * MIB, 64 * MIB)]
    for graph in graphs:
        graph.replay()
    for each in crowd:
        filled(each, 9)


def test_a_graph_keeps_its_memory_until_it_dies():
    source, graph = torch.ones(8 * MIB, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = served((source * 2 + 1) * 3)
    assert sluice.stats(tag="pytorch").in_use == sluice.stats().in_use
    for value in (1, 2):
        source.fill_(value)
        replay_in_a_crowd(graph)
        filled(result, (value * 2 + 1) * 3)
    del graph
    filled(result, 15)
    del source, result
    await_held(2 * MIB)


def test_graphs_share_a_pool():
    source, pool = torch.ones(16 * MIB, device="cuda"), torch.cuda.graph_pool_handle()
    graphs, results, held = [], [], []
    for factor in range(1, 6):
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1], pool=pool if factor < 4 else graphs[0].pool()):
            results.append(served((source * factor).max()))
        held.append(sluice.stats().held)
    assert held[-1] - held[0] < source.nbytes
    replay_in_a_crowd(*graphs)
    for factor, result in enumerate(results, 1):
        filled(result, factor)


def test_a_capture_forks_and_records_streams():
    source, side = torch.ones(4 * MIB, device="cuda"), torch.cuda.Stream()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        doubled = served(source * 2)
        side.wait_stream(torch.cuda.current_stream())
        doubled.record_stream(side)
        with torch.cuda.stream(side):
            torch.cuda._sleep(50_000_000)
            branch = served(doubled + 1)
        del doubled
        trunk = source * 10
        torch.cuda.current_stream().wait_stream(side)
        result = trunk + branch
    del branch, trunk
    replay_in_a_crowd(graph)
    filled(result, 13)


def make_model():
    torch.manual_seed(0)
    layers = (torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 16))
    return torch.nn.Sequential(*layers).cuda()


def train_both(fast, fast_parameters, eager, batches, steps=4):
    optimizers = [torch.optim.SGD(each, lr=0.1) for each in (fast_parameters, eager.parameters())]
    for batch in batches * steps:
        inputs, losses = served(torch.randn(batch, 256, device="cuda")), []
        for model, optimizer in zip((fast, eager), optimizers):
            optimizer.zero_grad()
            loss = model(inputs).square().mean()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach().clone())
        same(*losses)
        torch.cuda.empty_cache()
    for pair in zip(fast_parameters, eager.parameters()):
        same(*pair)


def test_a_graphed_module_trains():
    model = make_model()
    eager = copy.deepcopy(model)
    graphed = torch.cuda.make_graphed_callables(model, (torch.randn(64, 256, device="cuda"),))
    train_both(graphed, list(model.parameters()), eager, [64])


def tree_manager():
    return torch._inductor.cudagraph_trees.get_container(0).tree_manager


@pytest.mark.process("compiled training")
def test_reduce_overhead_trains():
    torch._inductor.config.triton.slow_path_cudagraph_asserts = True
    model = make_model()
    compiled = torch.compile(model, mode="reduce-overhead", dynamic=False)
    train_both(compiled, list(model.parameters()), copy.deepcopy(model), [64])
    (forward,) = tree_manager().get_roots()
    assert forward.num_descendants() == 1


@pytest.mark.process("compiled branches")
def test_reduce_overhead_records_branches():
    torch._inductor.config.triton.slow_path_cudagraph_asserts = True
    functions = [lambda x: (x * 2, x + 5), lambda x: x + 1, lambda x: (x - 1) * x]
    trunk, *branches = (torch.compile(each, mode="reduce-overhead") for each in functions)
    for step, branch in enumerate([0, 0, 0, 1, 1, 1, 0, 1]):
        torch.compiler.cudagraph_mark_step_begin()
        doubled, kept = trunk(served(torch.full((MIB,), float(step), device="cuda")))
        result = branches[branch](doubled)
        if step == 0:
            served(result)
        filled(result, functions[1 + branch](step * 2))
        filled(kept, step + 5)
        del doubled, kept, result
        torch.cuda.empty_cache()
    assert tree_manager().debug_checkpointing_counter > 0
    assert [root.num_descendants() for root in tree_manager().get_roots()] == [2]


def test_a_checkpoint_brings_blocks_back():
    pool, graph = torch.cuda.MemPool(), torch.cuda.CUDAGraph()
    with torch.cuda.use_mem_pool(pool):
        block = take(8 * MIB)
    with torch.cuda.graph(graph, pool=pool.id):
        block.fill_(4)  # and no call of the allocator
    address, state = block.data_ptr(), torch._C._cuda_getCheckpointState(0, pool.id)
    del block
    replay_in_a_crowd(graph)
    torch._C._cuda_setCheckpointPoolState(0, state, [], [])
    assert is_block(address)
    assert torch._C._cuda_checkPoolLiveAllocations(0, pool.id, {address})
    torch.cuda.caching_allocator_delete(address)
    assert torch._C._cuda_checkPoolLiveAllocations(0, pool.id, set())


AS_UNDER_THE_LAUNCHER = pytest.mark.process(
    "pools", env={"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
)


def live_in(pool):
    return [
        block["address"]
        for segment in pool.snapshot()
        for block in segment["blocks"]
        if block["state"] == "active_allocated"
    ]


@AS_UNDER_THE_LAUNCHER
def test_a_mem_pool_keeps_its_tensors_apart():
    outer, inner = torch.cuda.MemPool(), torch.cuda.MemPool(use_on_oom=True)
    with torch.cuda.use_mem_pool(outer):
        first = take(1000).fill_(1)
        with torch.cuda.use_mem_pool(inner):
            second = take(1000)
        assert outer.use_count() == 2
    outside = take(1000)
    assert outer.use_count() == 1
    assert (live_in(outer), live_in(inner)) == ([first.data_ptr()], [second.data_ptr()])
    assert len({each.data_ptr() // (2 * MIB) for each in (first, second, outside)}) == 3
    del outer, inner
    gc.collect()
    filled(first, 1)
    del first, second, outside
    await_held(0)


OWN_ALLOCATOR = """
#include <dlfcn.h>
#include <stddef.h>
static void *driver(const char *name) { return dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name); }
void *own_alloc(size_t size, int device, void *stream) {
    void *ptr = NULL;
    ((int (*)(void **, size_t))driver("cuMemAlloc_v2"))(&ptr, size);
    return ptr;
}
void own_free(void *ptr, size_t size, int device, void *stream) {
    ((int (*)(void *))driver("cuMemFree_v2"))(ptr);
}
"""


@AS_UNDER_THE_LAUNCHER
def test_a_mem_pool_keeps_its_own_allocator(tmp_path):
    path = str(tmp_path / "own.so")
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-ldl", "-o", path]
    subprocess.run(command, input=OWN_ALLOCATOR, text=True, check=True)
    own = torch.cuda.memory.CUDAPluggableAllocator(path, "own_alloc", "own_free")
    pool, graph = torch.cuda.MemPool(own.allocator()), torch.cuda.CUDAGraph()
    with torch.cuda.use_mem_pool(pool):
        theirs = torch.ones(MIB, device="cuda")
    assert not is_block(theirs.data_ptr())
    assert live_in(pool) == [theirs.data_ptr()]
    assert torch.cuda.memory_allocated() == theirs.nbytes
    with torch.cuda.graph(graph):
        result = served(theirs + 1)
    replay_in_a_crowd(graph)
    filled(result, 2)
    ordinary = torch.cuda.MemPool()
    for _ in range(2):
        with torch.cuda.use_mem_pool(ordinary):
            take(MIB)
    del theirs, pool
    assert torch.cuda.memory_reserved() == sluice.stats().held


@pytest.mark.process(
    "pool in a capture", env={"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
)
def test_a_mem_pool_in_a_capture_stays_off_the_graphs_scratch():
    source, pool, graph = take(8 * MIB).fill_(1), torch.cuda.MemPool(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        served(source * 50)
        with torch.cuda.use_mem_pool(pool):
            replays = torch.empty_like(source)
        replays += served(source * 1)
    assert live_in(pool) == [replays.data_ptr()]
    replays.zero_()
    replay_in_a_crowd(graph, graph, graph)
    filled(replays, 3)
    del graph, replays, pool, source
    await_held(2 * MIB)
    assert torch.cuda.memory_reserved() == sluice.stats().held


# Last, since PyTorch does not clean up after a capture that fails.
def test_captures_survive_failures():
    sluice.install(limit="256MiB")
    source = torch.ones(MIB, device="cuda")
    with (
        pytest.raises(RuntimeError, match="captur"),
        torch.cuda.graph(ruined := torch.cuda.CUDAGraph()),
    ):
        served(source + 1).sum().item()
    torch.cuda.set_stream(torch.cuda.default_stream())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(torch.OutOfMemoryError):
            take(512 * MIB)
        result = served(source + 2)
    replay_in_a_crowd(graph)
    filled(result, 3)
    sluice.pause()  # which is refused if Sluice believes that a capture is still on
    sluice.resume()
    del ruined
