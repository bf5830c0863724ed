"""A user's Ray program, which takes its orders from the test."""

import os
import signal

import cluster_jobs
import ray
from cluster_requests import serve


@ray.remote(num_cpus=0, num_gpus=0.5, max_restarts=1, max_task_retries=-1)
class Worker:
    def run(self, *job):
        return cluster_jobs.run(*job)


@ray.remote(num_gpus=0.5)
def task(*job):
    return cluster_jobs.run(*job)


class Cluster:
    def __init__(self, address=None, cards=1, install=None, hook_variables=None, **options):
        """With no address it starts the cluster. `install` is keywords for a call before that."""
        self.workers = {}
        if install or hook_variables:
            import sluice
        if install:
            sluice.install(**install)
        if hook_variables:
            hook = {"worker_process_setup_hook": sluice.install, "env_vars": hook_variables}
            options["runtime_env"] = hook
        if not address:
            options.update(
                num_cpus=1, num_gpus=cards, include_dashboard=False, object_store_memory=80 << 20
            )
        ray.init(address or "local", _node_ip_address="127.0.0.1", **options)

    def add(self, name, num_gpus=0.5, **runtime_env):
        self.workers[name] = Worker.options(num_gpus=num_gpus, runtime_env=runtime_env).remote()

    def run(self, name, *job):
        return ray.get(self.workers[name].run.remote(*job))

    def run_as_task(self, *job, **runtime_env):
        return ray.get(task.options(runtime_env=runtime_env).remote(*job))

    def crash(self, name):
        """Ray holds later calls until it has started the actor again."""
        os.kill(self.run(name, "pid"), signal.SIGKILL)

    def close(self):
        ray.shutdown()


if __name__ == "__main__":
    serve(Cluster)
