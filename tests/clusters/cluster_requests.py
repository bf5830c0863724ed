"""A driver program's end of its connection to the test."""

import os
import sys
from multiprocessing.connection import Connection


def serve(make_cluster):
    """The first message is the keywords of `make_cluster`, and each later one calls a method."""
    test = Connection(int(sys.argv[1]))
    # If the workers held this end too, the test would not notice that the driver has died.
    os.set_inheritable(test.fileno(), False)
    cluster = make_cluster(**test.recv())
    test.send("ready")
    while request := test.recv():
        method, arguments, keywords = request
        test.send(getattr(cluster, method)(*arguments, **keywords))
    cluster.close()
