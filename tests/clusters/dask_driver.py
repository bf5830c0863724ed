"""A user's Dask program, which takes its orders from the test. Its workers are named 0 and 1."""

import functools
import os
import signal
import time

import cluster_jobs
import dask
from cluster_requests import serve
from distributed import Client, LocalCluster, Nanny, Scheduler, SpecCluster

# Most programs import their framework at the top. A spawned worker runs these lines too.
if "IMPORT_AT_THE_TOP" in os.environ:
    __import__(os.environ["IMPORT_AT_THE_TOP"])

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def cluster_with(environments):
    scheduler = {"cls": Scheduler, "options": {**LOOPBACK, "port": 0, "dashboard": False}}
    workers = {
        name: {"cls": Nanny, "options": {**LOOPBACK, "nthreads": 1, "env": environment}}
        for name, environment in enumerate(environments)
    }
    return SpecCluster(workers, scheduler)


class Cluster:
    def __init__(self, address=None, method="spawn", environments=None, install=None):
        """With no address it starts the cluster. `install` is keywords for a call before that."""
        dask.config.set({"distributed.worker.multiprocessing-method": method})
        if install:
            import sluice

            sluice.install(**install)
        self.cluster = None
        if environments:
            self.cluster = cluster_with(environments)
        elif not address:
            self.cluster = LocalCluster(
                n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
            )
        self.client = Client(address or self.cluster, timeout=60)
        self.client.wait_for_workers(2)

    def address_of(self, name):
        workers = self.client.scheduler_info()["workers"]
        return next((at for at, each in workers.items() if str(each["name"]) == str(name)), None)

    def run(self, name, *job):
        where = [self.address_of(name)]
        return self.client.submit(cluster_jobs.run, *job, workers=where, pure=False).result()

    def install_on(self, name, **settings):
        import sluice

        self.client.run(sluice.install, workers=[self.address_of(name)], **settings)

    def install_on_all(self, **settings):
        import sluice

        self.client.register_worker_callbacks(functools.partial(sluice.install, **settings))

    def crash(self, name):
        """Returns once the worker's nanny has started it again."""
        old = self.address_of(name)
        os.kill(self.run(name, "pid"), signal.SIGKILL)
        while self.address_of(name) in (old, None):
            time.sleep(0.05)

    def close(self):
        self.client.close()
        if self.cluster:
            self.cluster.close()


if __name__ == "__main__":
    serve(Cluster)
