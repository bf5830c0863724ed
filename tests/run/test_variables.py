"""The variables that users already set keep their meaning. The card has 1 GiB."""

import json

import pytest

MIB = 1 << 20
PREALLOC = "TF_CUDA_MALLOC_ASYNC_SUPPORTED_PREALLOC"


@pytest.fixture(params=["at launch", "by the script"])
def with_variables(request, script):
    """Runs code with `it`, a framework that has started CUDA and has yet to allocate."""

    def run(framework, variables, code, **keywords):
        late = variables if request.param == "by the script" else {}
        start = f"it = Framework({framework!r}); os.environ.update({late!r})"
        return script(f"{start}\n{code}", env={} if late else variables, **keywords)

    return run


def test_memory_is_tagged_with_its_frameworks_name(script):
    script("""
        names = ["tensorflow", "jax", "pytorch", "cupy", "dali"]
        for count, name in enumerate([*names, "other"], 1):
            Framework(name).alloc(count * MIB)
        assert [stats(name).in_use // MIB for name in names] == [1, 2, 3, 4, 5]
        assert stats().in_use == 21 * MIB
    """)


def test_frameworks_that_share_a_pool_each_read_their_own_figures(script):
    script("""
        RESERVED, USED = 5, 7
        def figure(it, attribute):
            value = ctypes.c_uint64()
            it.do("cuMemPoolGetAttribute", it.pool(), attribute, ctypes.addressof(value))
            return value.value // MIB

        jax, torch = Framework("jax"), Framework("pytorch")
        jax.alloc(10 * MIB)
        block = torch.alloc(100 * MIB)
        assert (figure(jax, USED), figure(torch, USED), figure(torch, RESERVED)) == (10, 100, 100)
        torch.free(block)
        torch.empty_cache()
        assert (figure(jax, USED), figure(torch, USED), figure(torch, RESERVED)) == (10, 0, 0)
        assert stats().held == 10 * MIB
    """)


def test_the_programs_own_tag_wins(script):
    script("""
        ctypes.CDLL(None).sluice_set_tag(b"weights")
        Framework("jax").alloc(MIB)
        assert (stats("weights").in_use, stats("jax").in_use) == (MIB, 0)
    """)


@pytest.mark.parametrize(
    ("framework", "name", "value"),
    [
        ("jax", "XLA_PYTHON_CLIENT_MEM_FRACTION", ".25"),
        ("jax", "XLA_CLIENT_MEM_FRACTION", "0.250"),
        ("tensorflow", "TF_MEMORY_ALLOCATION", "0.25"),
        ("tensorflow", "TF_MEMORY_ALLOCATION", "256"),
    ],
)
def test_a_fraction_caps_its_own_framework_only(with_variables, framework, name, value):
    other = "jax" if framework == "tensorflow" else "tensorflow"
    code = f"""
assert it.alloc(MIB) and stats().held < 16 * MIB
assert it.alloc(255 * MIB) and not it.alloc(MIB)
assert Framework("{other}").alloc(300 * MIB) and Framework("other").alloc(300 * MIB)
"""
    with_variables(framework, {name: value}, code)


def test_a_fraction_is_read_when_its_own_framework_starts(script):
    script("""
        assert Framework("pytorch").alloc(MIB)
        os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.25"
        jax = Framework("jax")
        assert jax.alloc(256 * MIB) and not jax.alloc(MIB)
    """)


@pytest.mark.parametrize(
    ("framework", "variables", "flags", "held"),
    [
        ("tensorflow", {PREALLOC: str(128 * MIB)}, "", 128),
        ("tensorflow", {PREALLOC: "-1"}, "--limit 50%", 512),
        ("tensorflow", {PREALLOC: "-1", "TF_MEMORY_ALLOCATION": "0.25"}, "", 256),
        ("tensorflow", {"TF_FORCE_GPU_ALLOW_GROWTH": "false"}, "--limit 50%", 512),
        ("tensorflow", {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}, "--limit 50%", 2),
        ("tensorflow", {PREALLOC: "0"}, "", 2),
        ("tensorflow", {PREALLOC: "-1"}, "--prealloc 64MiB", 64),
        ("tensorflow", {PREALLOC: "-1"}, "--prealloc 0", 2),
        ("tensorflow", {PREALLOC: str(512 * MIB)}, "--limit 64MiB", 64),
        ("jax", {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}, "", 768),
        ("jax", {"XLA_PYTHON_CLIENT_PREALLOCATE": "1", "XLA_CLIENT_MEM_FRACTION": ".5"}, "", 512),
        ("jax", {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}, "", 2),
        ("other", {PREALLOC: "-1", "XLA_PYTHON_CLIENT_PREALLOCATE": "true"}, "", 2),
    ],
)
def test_preallocation_is_taken_and_kept(with_variables, framework, variables, flags, held):
    code = f"""
assert it.alloc(512)
it.empty_cache()
assert stats().held == {held} * MIB, stats().held
"""
    with_variables(framework, variables, code, flags=flags)


def test_the_whole_pool_with_no_limit_is_most_of_what_is_free(with_variables):
    code = """
assert ctypes.CDLL("libcuda.so.1").sluice_sim_neighbour(0, ctypes.c_uint64(128 * MIB))
assert it.alloc(512) and 448 * MIB < stats().held <= 896 * MIB, stats().held
"""
    with_variables("tensorflow", {PREALLOC: "-1"}, code)


@pytest.mark.parametrize(
    ("variables", "flags", "expected"),
    [
        ({"TF_DETERMINISTIC_OPS": "1"}, "", True),
        ({"TF_DETERMINISTIC_ALLOCATOR": "True"}, "", True),
        ({"TF_DETERMINISTIC_OPS": "0"}, "", False),
        ({"TF_DETERMINISTIC_OPS": "1"}, "--deterministic false", False),
    ],
)
def test_determinism(with_variables, variables, flags, expected):
    with_variables(
        "tensorflow", variables, f"assert is_deterministic(it) == {expected}", flags=flags
    )


def test_a_limit_holds_against_a_larger_fraction(with_variables):
    code = "assert it.alloc(256 * MIB) and not it.alloc(MIB)"
    with_variables("jax", {"XLA_CLIENT_MEM_FRACTION": "0.9"}, code, flags="--limit 25%")


def test_a_value_that_makes_no_sense_is_named_and_fails_nothing(script):
    code = """
        os.environ["TF_MEMORY_ALLOCATION"] = "lots"
        assert Framework("tensorflow").alloc(900 * MIB)
    """
    assert "TF_MEMORY_ALLOCATION" in script(code)


def test_config_shows_each_source(execute, sluice_bin):
    def config(*flags, **variables):
        result = execute(sluice_bin, "config", "--json", *flags, env=variables)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    variables = {
        "TF_DETERMINISTIC_OPS": "1",
        PREALLOC: str(64 * MIB),
        "XLA_PYTHON_CLIENT_MEM_FRACTION": ".25",
    }
    theirs = config(**variables)
    assert theirs["deterministic"] == {"value": True, "source": "TF_DETERMINISTIC_OPS"}
    assert theirs["prealloc"] == {"value": 64 * MIB, "source": PREALLOC}
    assert theirs["limit.jax"]["source"] == "XLA_PYTHON_CLIENT_MEM_FRACTION"
    assert theirs["limit"] == config()["limit"]

    own = {"SLUICE": "deterministic=false"}
    both, alone = config("--prealloc", "0", **own, **variables), config("--prealloc", "0", **own)
    assert (both["deterministic"], both["prealloc"]) == (alone["deterministic"], alone["prealloc"])


@pytest.mark.parametrize(
    ("framework", "name", "value", "switch"),
    [
        ("jax", "XLA_PYTHON_CLIENT_ALLOCATOR", "platform", "XLA_PYTHON_CLIENT_PREALLOCATE"),
        ("jax", "TF_FORCE_UNIFIED_MEMORY", "1", "XLA_PYTHON_CLIENT_ALLOCATOR"),
        ("tensorflow", "TF_GPU_ALLOCATOR", "memory_guard", "TF_FORCE_GPU_ALLOW_GROWTH"),
        ("pytorch", "PYTORCH_CUDA_ALLOC_CONF", "backend:native", "PYTORCH_ALLOC_CONF"),
        ("dali", "DALI_USE_VMM", "1", "DALI_USE_CUDA_MALLOC_ASYNC"),
        ("dali", "DALI_USE_DEVICE_MEM_POOL", "1", "DALI_USE_CUDA_MALLOC_ASYNC"),
    ],
)
def test_a_framework_that_the_user_turned_away_is_left_alone(
    script, framework, name, value, switch
):
    code = f"""
        Framework("{framework}").plain_alloc(MIB)
        assert (getenv("{name}"), getenv("{switch}")) == ("{value}", None)
        assert is_served(Framework("cupy").alloc(2 * MIB))
    """
    said = [line for line in script(code, env={name: value}).splitlines() if "left alone" in line]
    assert len(said) == len(set(said)) > 0
    assert all(f"{name}='{value}'" in line for line in said)
    assert sum(framework in line.split("left alone")[0].lower() for line in said) == 1


def test_a_framework_that_the_script_turned_away_is_named(script):
    errors = script("""
        os.environ["XLA_PYTHON_CLIENT_ALLOCATOR"] = "bfc"
        Framework("jax").plain_alloc(MIB)
    """)
    assert "left alone: XLA_PYTHON_CLIENT_ALLOCATOR='bfc'" in errors


@pytest.mark.parametrize("framework", ["jax", "tensorflow"])
def test_unified_memory_leaves_a_framework_to_the_driver(with_variables, framework):
    code = "block = it.alloc(MIB); assert block and not is_served(block); it.free(block)"
    errors = with_variables(framework, {"TF_FORCE_UNIFIED_MEMORY": "true"}, code)
    assert "left alone: TF_FORCE_UNIFIED_MEMORY" in errors


@pytest.mark.parametrize(
    ("version", "is_broken"),
    [("2.5.0", True), ("2.6.5", True), ("2.7.0", False), ("2.50.0", False)],
)
def test_the_tensorflows_with_a_broken_async_allocator_get_the_plain_one(
    script, version, is_broken
):
    allocator = {"2.5.0": "cuda_malloc", "2.6.5": None}.get(version, "cuda_malloc_async")
    code = f"""
        block = Framework("tensorflow").plain_alloc(MIB)
        assert (getenv("TF_GPU_ALLOCATOR"), is_served(block)) == ({allocator!r}, {is_broken})
        assert getenv("TF_FORCE_GPU_ALLOW_GROWTH") == "true" or not {is_broken}
        assert stats("tensorflow").in_use == {is_broken} * MIB
    """
    script(code, driver="11.0", env={"STAND_IN_VERSION": version})


@pytest.mark.parametrize(
    ("framework", "thresholds", "is_capped"),
    [
        ("tensorflow", "[64 * MIB, 192 * MIB]", True),
        ("tensorflow", "[free.value - 768 * MIB]", False),  # what it takes with no limit
        ("jax", "[256 * MIB]", False),
    ],
)
def test_a_tensorflow_with_no_symbols_keeps_to_the_sum_of_its_limits(
    script, framework, thresholds, is_capped
):
    script(f"""
        RELEASE_THRESHOLD = 4
        it, free, total = Framework("{framework}"), ctypes.c_size_t(), ctypes.c_size_t()
        it.do("cuMemGetInfo_v2", ctypes.addressof(free), ctypes.addressof(total))
        for value in map(ctypes.c_uint64, {thresholds}):
            it.do("cuMemPoolSetAttribute", it.pool(), RELEASE_THRESHOLD, ctypes.addressof(value))
        assert it.alloc(256 * MIB) and bool(it.alloc(MIB)) != {is_capped}
    """)


def test_only_frameworks_that_need_it_are_told_of_a_newer_driver(script):
    code = """
        versions = [Framework(name).get("cuDriverGetVersion") for name in ("tensorflow", "other")]
        assert versions == [11020, 11000], versions
    """
    script(code, driver="11.0")
