"""Imports the frameworks once, and forks for each program before CUDA has started.

Usage: forker.py SOCKET [--install] MODULE...    It ends when its standard input does.

A client sends one line of JSON, with `argv`, `limit` and `timeout`. It reads the program's output,
whose last line gives Sluice's counters unless the program crashed or ran out of time.
"""

import contextlib
import ctypes
import dataclasses
import faulthandler
import importlib
import json
import os
import runpy
import select
import signal
import socket
import sys
import traceback

exit_at_once = os._exit


def cuda_has_started():
    return ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0


def report_and_exit(status):
    """It skips Python's teardown, which is slow, and after a fault on the GPU aborts."""
    sluice, torch = sys.modules.get("sluice"), sys.modules.get("torch")
    report = {
        "status": status,
        "counters": sluice and dataclasses.asdict(sluice.stats()),
        "backend": torch and torch.cuda.is_initialized() and torch.cuda.get_allocator_backend(),
    }
    sys.stderr.flush()
    print("\n" + json.dumps({"report": report}), flush=True)
    exit_at_once(0)


def run_program(client):
    job = json.loads(client.makefile().readline())
    for output in (1, 2):
        os.dup2(client.fileno(), output)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    faulthandler.register(signal.SIGALRM, chain=True)  # shows where it hangs, and then ends it
    signal.alarm(job["timeout"])
    os._exit = report_and_exit  # a program may leave that way
    sys.argv = job["argv"]
    try:
        if job["limit"]:
            sys.modules["sluice"].install(limit=job["limit"])
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as leaving:
        report_and_exit(leaving.code or 0)
    except BaseException:
        traceback.print_exc()
        report_and_exit(1)
    report_and_exit(0)


def main(path, *modules):
    # Some of PyTorch's modules ask whether there is a GPU, which would start CUDA.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    for name in modules:
        if name == "--install":
            importlib.import_module("sluice").install()
        else:
            with contextlib.suppress(ImportError):  # the program that needs it will say so
                importlib.import_module(name)
    del os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"]
    assert not cuda_has_started(), f"one of {modules} starts CUDA when it is imported"

    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen(256)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    print("ready", flush=True)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as client:
            if os.fork() == 0:
                try:
                    run_program(client)
                finally:
                    exit_at_once(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
