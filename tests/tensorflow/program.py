"""A TensorFlow program that evaluates each line of its input, and prints the result as JSON.

It knows nothing of Sluice unless it is told to `install`. It runs on Python 3.7 and later.
"""

import ctypes
import importlib
import json
import os
import sys
import threading

import numpy as np

tensors = {}


def tf():
    return importlib.import_module("tensorflow")


def version():
    return tf().__version__


def setenv(**variables):
    os.environ.update(variables)


def install(**settings):
    importlib.import_module("sluice").install(**settings)


def contents(name, size):
    return np.arange(size // 4, dtype=np.float32) + sum(name.encode())


def keep(name, device, make):
    """Gives the device on which the tensor really lies, such as GPU:0."""
    with tf().device(f"GPU:{device}"):
        tensors[name] = make()
    return tensors[name].backing_device.split("device:")[-1]


def upload(name, size, device=0):
    return keep(name, device, lambda: tf().identity(contents(name, size)))


def move(name, device):
    return keep(name, device, lambda: tf().identity(tensors[name]))


def reserve(name, size, device=0):
    """An operation's output, which needs no kernel since it is left unset."""
    return keep(name, device, lambda: tf().raw_ops.Empty(shape=[size // 4], dtype="float32"))


def is_intact(name):
    back = tensors[name].numpy()
    return np.array_equal(back, contents(name, back.nbytes))


def echo_in_a_session(values):
    """Each session creates the GPU's device anew."""
    with tf().Graph().as_default(), tf().device("GPU:0"), tf().compat.v1.Session() as session:
        fed = tf().compat.v1.placeholder("float32")
        return session.run(tf().identity(fed), {fed: values}).tolist()


def limit_to(*mibs):
    """Splits the first GPU into logical devices of these sizes."""
    config = tf().config
    parts = [config.LogicalDeviceConfiguration(memory_limit=mib) for mib in mibs]
    config.set_logical_device_configuration(config.list_physical_devices("GPU")[0], parts)


def reserve_in_a_session(size, **gpu_options):
    v1 = tf().compat.v1
    config = v1.ConfigProto(gpu_options=v1.GPUOptions(**gpu_options))
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf().Graph().as_default(), tf().device("GPU:0"), v1.Session(config=config) as session:
        session.run(tf().raw_ops.Empty(shape=[size // 4], dtype="float32").op)


def drop(name):
    del tensors[name]


def drop_later(name, seconds):
    threading.Timer(seconds, drop, [name]).start()


def allocate_directly(size):
    """Calls cuMemAlloc as another library in the process might, and gives its result."""
    driver = ctypes.CDLL("libcuda.so.1")
    context, address = ctypes.c_void_p(), ctypes.c_uint64()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxSetCurrent(context)
    return driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size))


def held(device=0):
    """What the simulated card has given this process."""
    call = ctypes.CDLL("libcuda.so.1").sluice_sim_held
    call.restype = ctypes.c_uint64
    return call(device)


def pass_seconds(seconds):
    ctypes.CDLL("libcuda.so.1").sluice_sim_advance(ctypes.c_uint64(seconds * 10**9))


def answer(expression):
    try:
        return {"value": eval(expression)}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(line)), flush=True)
