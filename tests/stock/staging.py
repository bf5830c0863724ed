"""What the programs share: holding a stream up, and giving a verdict.

A stream is held up by a host function and not by a kernel that spins, so the GPU stays free for the
programs that run beside this one.
"""

import contextlib
import ctypes
import functools
import gc
import json
import sys
import time
from ctypes import byref, c_int, c_long, c_void_p

MIB = 1 << 20
BLOCK = 128 * MIB

_NOT_READY = 600  # CUDA_ERROR_NOT_READY
_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED
_SIGEV_THREAD = 2
_SECONDS_TO_SET_UP = 10
_SECONDS_A_STEP = 0.3

_libc = ctypes.CDLL(None)
_timers = ctypes.CDLL("librt.so.1")


@functools.cache
def _driver():
    return ctypes.CDLL("libcuda.so.1")


@functools.cache
def _function(name):
    """Past the stand-ins of install(), so that without the launcher a capture goes unseen."""
    dlsym = ctypes.CFUNCTYPE(c_void_p, c_void_p, ctypes.c_char_p)(("dlsym", _libc))
    return ctypes.CFUNCTYPE(c_int)(dlsym(_driver()._handle, name.encode()))


def call(name, *arguments):
    result = _function(name)(*arguments)
    assert result == 0, f"{name} failed with CUDA error {result}"


def new_stream(is_blocking=False):
    handle = c_void_p()
    call("cuStreamCreate", byref(handle), int(not is_blocking))
    return handle.value


class OwnContext:
    """A context beside the primary one, as PyCUDA and video decoders make, with one stream."""

    def __init__(self, is_hidden=False):
        """A hidden one is to install() as if it had been made before."""
        self._context, self._pinned = c_void_p(), c_void_p()
        create = _function("cuCtxCreate_v2") if is_hidden else _driver().cuCtxCreate_v2
        assert create(byref(self._context), 0, 0) == 0
        self.stream = new_stream()
        call("cuMemHostAlloc", byref(self._pinned), ctypes.c_size_t(1), 0)
        call("cuCtxPopCurrent_v2", None)

    def __enter__(self):
        call("cuCtxPushCurrent_v2", self._context)

    def __exit__(self, *_):
        call("cuCtxPopCurrent_v2", None)

    def read_later(self, address):
        one, stream = ctypes.c_size_t(1), c_void_p(self.stream)
        with self:
            call("cuMemcpyDtoHAsync_v2", self._pinned, c_void_p(address), one, stream)

    def byte_read(self):
        with self:
            call("cuStreamSynchronize", c_void_p(self.stream))
        return ctypes.c_ubyte.from_address(self._pinned.value).value

    def detach(self):
        call("cuCtxPushCurrent_v2", self._context)
        assert _driver().cuCtxDetach(self._context) == 0


def delay(stream, seconds):
    call("cuLaunchHostFunc", c_void_p(stream), _libc.usleep, c_void_p(int(seconds * 1e6)))


class _TimerEvent(ctypes.Structure):
    _fields_ = (
        ("value", c_void_p),
        ("signal", c_int),
        ("kind", c_int),
        ("function", c_void_p),
        ("rest", c_long * 5),
    )


class Hold:
    """Keeps what is queued on a stream from now on from running, until the `with` block ends.

    An allocator may rightly wait for that work, so a timer lets it go once a step takes long. The
    timer is the C library's, since a thread of Python's might never get the GIL.
    """

    steps_while_held = 0
    _semaphores = []  # noqa: RUF012 (the driver's thread may use one after its hold has gone)

    def __init__(self, stream):
        self._stream = c_void_p(stream)
        self._has_stepped = False
        self._semaphore, self._timer = (c_long * 8)(), c_void_p()
        self._semaphores.append(self._semaphore)
        assert _libc.sem_init(self._semaphore, 0, 0) == 0
        post = ctypes.cast(_libc.sem_post, c_void_p)
        event = _TimerEvent(ctypes.addressof(self._semaphore), 0, _SIGEV_THREAD, post)
        assert _timers.timer_create(time.CLOCK_MONOTONIC, byref(event), byref(self._timer)) == 0

    def _let_go_in(self, seconds):
        when = (c_long * 4)(0, 0, int(seconds), int(seconds % 1 * 1e9))
        assert _timers.timer_settime(self._timer, 0, when, None) == 0

    def __enter__(self):
        self._let_go_in(_SECONDS_TO_SET_UP)
        call("cuLaunchHostFunc", self._stream, _libc.sem_wait, self._semaphore)
        return self

    def step(self):
        """Comes just before each call that could do harm. At the first, the work must be queued."""
        self._let_go_in(_SECONDS_A_STEP)
        is_held = _driver().cuStreamQuery(self._stream) == _NOT_READY
        assert is_held or self._has_stepped, "the work had finished before the critical moment"
        self._has_stepped = True
        Hold.steps_while_held += is_held

    def __exit__(self, *_):
        _timers.timer_delete(self._timer)
        _libc.sem_post(self._semaphore)


class NoHold(contextlib.nullcontext):
    def __init__(self, _stream):
        super().__init__(self)

    def step(self):
        pass


@contextlib.contextmanager
def capture_by_the_driver(stream):
    """Captures with no framework's help, and at the end runs the graph once and waits for it."""
    stream, graph, executable = c_void_p(stream), c_void_p(), c_void_p()
    call("cuStreamBeginCapture_v2", stream, _RELAXED)
    yield
    call("cuStreamEndCapture", stream, byref(graph))
    call("cuGraphInstantiateWithFlags", byref(executable), graph, ctypes.c_uint64(0))
    call("cuGraphLaunch", executable, stream)
    call("cuStreamSynchronize", stream)
    call("cuGraphExecDestroy", executable)
    call("cuGraphDestroy", graph)


def fill(address, size, byte, stream):
    call("cuMemsetD8Async", c_void_p(address), byte, ctypes.c_size_t(size), c_void_p(stream))


def make_tensors_of_sevens(hold, stream, size):
    """Three, a step apart, any of which might be given the memory that the held stream reads."""
    torch = sys.modules["torch"]
    tensors = []
    for _ in range(3):
        time.sleep(0.01)
        hold.step()
        with torch.cuda.stream(stream):
            tensors.append(torch.full((size,), 7, dtype=torch.uint8, device="cuda"))
        stream.synchronize()
    return tensors


def empty_caches():
    gc.collect()
    if "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized():
        sys.modules["torch"].cuda.empty_cache()
    elif "cupy" in sys.modules:
        sys.modules["cupy"].get_default_memory_pool().free_all_blocks()


def expect(actual, expected):
    assert actual == expected, f"read {actual} for {expected}"


def passed(**facts):
    print(json.dumps({"ok": True, **facts}), flush=True)


def play(scene):
    """Calls `scene` with a kind of hold and the size of a block.

    A rehearsal loads its kernels, since that can wait. It is small, because a pool that has been
    large before grows again in place of moving pages.
    """
    scene(NoHold, BLOCK // 8)
    empty_caches()
    scene(Hold, BLOCK)
    assert Hold.steps_while_held
    passed(steps_while_held=Hold.steps_while_held)
