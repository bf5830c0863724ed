"""CUDA tensors between processes.

PyTorch sends a handle, and keeps the block until the receiver has done with it. Here the handle
names a socket, at which the receiver asks for the file descriptors of the block's pages.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hmac
import os
import resource
import secrets
import socket
import struct
import threading
from collections.abc import Iterator
from typing import Any

import torch

from .. import _native, _paths

_MARK = b"sluice"
_HANDLE = struct.Struct(f"<{len(_MARK)}s16s16sQ")  # the mark, the socket, its secret, the block
_LAYOUT = ctypes.c_uint64 * 4  # sluice_export, whose last field counts the pages
_DESCRIPTORS_A_MESSAGE = 250
_LONGEST_MESSAGE = 1 << 16
_PATIENCE_SECONDS = 30

_sluice = ctypes.CDLL(str(_paths.LIB_DIR / "libsluice.so.0"))
_sluice.sluice_last_error.restype = ctypes.c_char_p


def _check(status: int) -> None:
    if status:
        raise _native.Error(_sluice.sluice_last_error().decode(errors="replace"))


def _address(name: bytes) -> str:
    return f"\0sluice-torch-{name.hex()}"


@contextlib.contextmanager
def _descriptors(count: int) -> Iterator[list[int]]:
    """A list for that many, which are closed afterwards. A large tensor has over a thousand."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if count > soft // 4:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    opened: list[int] = []
    try:
        yield opened
    finally:
        for descriptor in opened:
            os.close(descriptor)


class _Server:
    """Answers with a byte, 0 for success, and then the layout and its descriptors, or the error."""

    def __init__(self) -> None:
        self._name, self._secret = secrets.token_bytes(16), secrets.token_bytes(16)
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(_address(self._name))
        self._listener.listen()
        # Else a receiver would wait for a forked child, once the sender had gone.
        os.register_at_fork(after_in_child=self._listener.close)
        threading.Thread(target=self._serve, name="sluice-sharing", daemon=True).start()

    def handle_for(self, block: int) -> bytes:
        return _HANDLE.pack(_MARK, self._name, self._signature(block), block)

    def _signature(self, block: int) -> bytes:
        return hmac.digest(self._secret, str(block).encode(), "sha256")[:16]

    def _serve(self) -> None:
        while True:
            with contextlib.suppress(OSError), self._listener.accept()[0] as receiver:
                receiver.settimeout(_PATIENCE_SECONDS)
                try:
                    self._answer(receiver, receiver.recv(_HANDLE.size))
                except _native.Error as error:
                    receiver.send(b"\1" + str(error).encode())

    def _answer(self, receiver: socket.socket, handle: bytes) -> None:
        address = int.from_bytes(handle[-8:], "little")
        if not hmac.compare_digest(handle, self.handle_for(address)):
            raise _native.Error("it did not send that tensor")
        block, layout = ctypes.c_void_p(address), _LAYOUT()
        _check(_sluice.sluice_export_block(block, layout, None, ctypes.c_size_t(0)))
        count = layout[3]
        with _descriptors(count) as pages:
            exported = (ctypes.c_int * count)()
            _check(_sluice.sluice_export_block(block, layout, exported, ctypes.c_size_t(count)))
            pages.extend(exported)
            receiver.send(b"\0" + bytes(layout))
            for first in range(0, count, _DESCRIPTORS_A_MESSAGE):
                socket.send_fds(receiver, [b"\0"], pages[first : first + _DESCRIPTORS_A_MESSAGE])


@functools.cache
def _server() -> _Server:
    return _Server()


def _import_block(handle: bytes, device: int) -> int:
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as sender:
        sender.connect(_address(_HANDLE.unpack(handle)[1]))
        sender.send(handle)
        answer = sender.recv(_LONGEST_MESSAGE)
        if not answer.startswith(b"\0"):
            raise ConnectionError(answer[1:].decode(errors="replace") or "it hung up")
        layout = _LAYOUT.from_buffer_copy(answer, 1)
        count = layout[3]
        with _descriptors(count) as pages:
            while len(pages) < count:
                _, more, flags, _ = socket.recv_fds(sender, 1, _DESCRIPTORS_A_MESSAGE)
                pages.extend(more)
                if not more or flags & socket.MSG_CTRUNC:
                    raise ConnectionError(f"only {len(pages)} of its {count} pages arrived")
            view = ctypes.c_void_p()
            received = (ctypes.c_int * count)(*pages)
            _check(_sluice.sluice_import_block(ctypes.byref(view), layout, received, device))
    return view.value or 0


class _Import:
    """Another process's block. The storage that is made from it keeps it alive."""

    def __init__(self, view: int, size: int, device: int, counter: tuple[bytes, int]) -> None:
        self.__cuda_array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (view, False),
            "version": 2,
        }
        # Bound now, since the modules may be gone when the last tensor dies.
        self._steps = (
            functools.partial(torch.cuda.synchronize, device),
            functools.partial(_sluice.sluice_close_import, ctypes.c_void_p(view)),
            functools.partial(torch.UntypedStorage._release_ipc_counter_cuda, *counter),
        )
        self._owner, self._getpid = os.getpid(), os.getpid

    def __del__(self) -> None:
        if self._getpid() == self._owner:  # else it is a forked child's copy
            for step in self._steps:
                step()


def _receive(device: int, handle: bytes, size: int, _offset: int, *rest: Any) -> Any:
    counter, counter_offset, event, has_event = rest
    try:
        view = _import_block(handle, device)
    except OSError as error:
        raise _native.Error(
            f"cannot get a CUDA tensor from the process that sent it, which must still be running: "
            f"{error}"
        ) from error
    block = _Import(view, size, device, (counter, counter_offset))
    with torch.cuda.device(device):
        if has_event:
            torch.cuda.Event.from_ipc_handle(device, event).wait()
        return torch.as_tensor(block).untyped_storage()


@functools.cache
def accept_handles() -> None:
    """Lets this process receive such tensors, whichever allocator it uses."""
    original = torch.UntypedStorage._new_shared_cuda

    def new_shared_cuda(device: int, handle: bytes, *rest: Any) -> Any:
        is_ours = len(handle) == _HANDLE.size and handle.startswith(_MARK)
        return (_receive if is_ours else original)(device, handle, *rest)

    torch.UntypedStorage._new_shared_cuda = staticmethod(new_shared_cuda)


def _unpickle_handle(handle: bytes) -> bytes:
    accept_handles()
    return handle


class _Handle(bytes):
    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_handle, (bytes(self),)


def offer_handles() -> None:
    """Replaces the adapter's mark in what PyTorch sends."""
    original = torch.UntypedStorage._share_cuda_

    def share_cuda(storage: Any) -> tuple[Any, ...]:
        device, handle, *rest = original(storage)
        if handle == _MARK:
            handle = _Handle(_server().handle_for(storage.data_ptr()))
        return device, handle, *rest

    torch.UntypedStorage._share_cuda_ = share_cuda
