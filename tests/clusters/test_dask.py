"""Dask's workers, each under a nanny that starts it again if it dies."""

import pytest
from cluster_checks import LARGE, SMALL, restart_the_first, share_a_card, size
from cluster_site import free_port, launcher

DRIVER = "dask_driver.py"
LOOPBACK = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")

each_method = pytest.mark.parametrize("method", ["spawn", "forkserver"])


def start_scheduler(site):
    port = free_port()
    site.start(*site.script("dask"), "scheduler", *LOOPBACK, f"--port={port}")
    return f"tcp://127.0.0.1:{port}"


def start_worker(site, address, name, *flags, under=()):
    command = [*site.script("dask"), "worker", address, *LOOPBACK, "--nthreads=1"]
    site.start(*under, *command, f"--name={name}", *flags)


def own_limits(site):
    return [site.settings(f"limit={size(limit)}") for limit in (SMALL, LARGE)]


@each_method
def test_a_launched_driver_gives_its_limit_to_its_workers(site, method):
    cluster = site.drive(DRIVER, launcher("--limit", size(SMALL)), method=method)
    share_a_card(site, cluster, [SMALL, SMALL])
    restart_the_first(site, cluster, SMALL)


@each_method
def test_install_in_the_driver_reaches_the_cluster_that_it_starts(site, cupy, method):
    site.install_the_package()
    cluster = site.drive(DRIVER, method=method, install={"limit": SMALL})
    share_a_card(site, cluster, [SMALL, SMALL], cupy)
    restart_the_first(site, cluster, SMALL, cupy)


def test_launched_workers_serve_a_plain_client(site):
    address = start_scheduler(site)
    for name, limit in enumerate([SMALL, LARGE]):
        start_worker(site, address, name, under=launcher("--limit", size(limit)))
    cluster = site.drive(DRIVER, address=address)
    share_a_card(site, cluster, [SMALL, LARGE])
    restart_the_first(site, cluster, SMALL)


@each_method
def test_a_nannys_env_gives_a_worker_its_own_limit(site, method):
    """The worker tries to import RMM before it sets those variables, even if there is none."""
    cluster = site.drive(DRIVER, launcher(), method=method, environments=own_limits(site))
    share_a_card(site, cluster, [SMALL, LARGE])
    restart_the_first(site, cluster, SMALL)


@each_method
def test_a_nannys_env_counts_though_a_framework_is_imported_first(site, cupy, method):
    site.environment["IMPORT_AT_THE_TOP"] = cupy
    cluster = site.drive(DRIVER, launcher(), method=method, environments=own_limits(site))
    share_a_card(site, cluster, [SMALL, LARGE], cupy)


def test_install_in_a_preload_script_on_plain_workers(site, cupy):
    site.install_the_package()
    address = start_scheduler(site)
    for name, limit in enumerate([SMALL, LARGE]):
        script = site.folder / f"limit_{name}.py"
        script.write_text(f"import sluice\nsluice.install(limit='{size(limit)}')\n")
        start_worker(site, address, name, f"--preload={script}")
    cluster = site.drive(DRIVER, address=address)
    share_a_card(site, cluster, [SMALL, LARGE], cupy)
    restart_the_first(site, cluster, SMALL, cupy)


def test_install_as_a_callback_on_plain_workers(site, cupy):
    site.install_the_package()
    cluster = site.drive(DRIVER)
    cluster.install_on_all(limit=size(SMALL))
    share_a_card(site, cluster, [SMALL, SMALL], cupy)
    restart_the_first(site, cluster, SMALL, cupy)


def test_install_through_client_run_lasts_until_the_worker_restarts(site, cupy):
    site.environment["IMPORT_AT_THE_TOP"] = cupy
    cluster = site.drive(DRIVER, launcher("--limit", size(LARGE)))
    cluster.install_on(0, limit=size(SMALL))
    share_a_card(site, cluster, [SMALL, LARGE])
    restart_the_first(site, cluster, LARGE)
