import plugin

from ._src import xla_bridge


def allocate(size):
    if "cuda" not in xla_bridge._backend_factories:
        xla_bridge._backend_factories["cuda"] = plugin.load("xla_cuda_plugin")
        for callback in xla_bridge.callbacks:
            callback(c_api=None)
    return xla_bridge._backend_factories["cuda"](size)
