_backend_factories = {}
callbacks = []
register_plugin_callbacks = callbacks.append
