"""JAX, through its cuda_async allocator and the preload library."""

from jax._src import xla_bridge

from . import _preload


def has_started() -> bool:
    """JAX chooses its allocator when it registers the plug-in, at its first use of any device."""
    return "cuda" in xla_bridge._backend_factories


def activate() -> None:
    if _preload.switch("jax"):
        # By then the plug-in is loaded, and has made no client.
        xla_bridge.register_plugin_callbacks(lambda c_api: _preload.route("jax"))
