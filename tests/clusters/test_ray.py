"""Ray's actors and tasks, each with half of one card."""

from subprocess import DEVNULL

import pytest
from cluster_checks import (
    LARGE,
    SMALL,
    TOO_MANY,
    meets_its_limit,
    restart_the_first,
    share_a_card,
    size,
)
from cluster_jobs import BLOCK
from cluster_site import SIMULATED_CARD, free_port, launcher, wait_for

DRIVER = "ray_driver.py"


def also(text):
    """Ray replaces ${SLUICE} with the node's own."""
    return {"SLUICE": f"${{SLUICE}},{text}"}


def start_head(site, under=()):
    # The node and its client both find this token in the test's own home folder.
    token = site.start(*site.script("ray"), "get-auth-token", "--generate", stdout=DEVNULL)
    assert token.wait() == 0
    port = free_port()
    node = site.start(
        *under,
        *site.script("ray"),
        *("start", "--head", "--block", "--node-ip-address=127.0.0.1", f"--port={port}"),
        *("--include-dashboard=false", "--disable-usage-stats", "--dashboard-agent-listen-port=0"),
        *("--min-worker-port=0", "--max-worker-port=0"),
        *("--num-cpus=1", "--num-gpus=1", f"--object-store-memory={80 << 20}"),
    )
    wait_for(site.folder / "ray/ray_current_cluster", node)
    return f"127.0.0.1:{port}"


def test_a_launched_driver_gives_its_limit_to_tasks_and_actors(site):
    cluster = site.drive(DRIVER, launcher("--limit", size(SMALL)))
    assert cluster.run_as_task("take", "driver", TOO_MANY) == SMALL // BLOCK
    site.wait_until_none_is_listed()
    cluster.add(0)
    cluster.add(1)
    share_a_card(site, cluster, [SMALL, SMALL])
    restart_the_first(site, cluster, SMALL)


def test_a_launched_node_serves_a_plain_client_whose_actors_have_their_own_limits(site):
    cluster = site.drive(DRIVER, address=start_head(site, launcher("--limit", size(LARGE))))
    own = also(f"limit={size(SMALL)}")
    assert cluster.run_as_task("take", "driver", TOO_MANY, env_vars=own) == SMALL // BLOCK
    site.wait_until_none_is_listed()
    cluster.add(0, env_vars=own)
    cluster.add(1, env_vars=also("idle=1s"))
    share_a_card(site, cluster, [SMALL, LARGE])
    restart_the_first(site, cluster, SMALL)


def test_a_launched_client_does_not_put_a_plain_node_on_sluice(site):
    cluster = site.drive(DRIVER, launcher("--limit", size(SMALL)), address=start_head(site))
    assert cluster.run_as_task("take", "driver", TOO_MANY) == TOO_MANY


def test_install_in_the_driver_reaches_the_cluster_that_it_starts(site, cupy):
    site.install_the_package()
    cluster = site.drive(DRIVER, install={"limit": SMALL})
    cluster.add(0)
    cluster.add(1)
    share_a_card(site, cluster, [SMALL, SMALL], cupy)
    restart_the_first(site, cluster, SMALL, cupy)


def test_install_as_the_set_up_hook_on_a_plain_node(site, cupy):
    site.install_the_package()
    address = start_head(site)
    cluster = site.drive(DRIVER, address=address, hook_variables=also(f"limit={size(LARGE)}"))
    cluster.add(0, env_vars=also(f"limit={size(SMALL)}"))
    cluster.add(1)
    share_a_card(site, cluster, [SMALL, LARGE], cupy)
    restart_the_first(site, cluster, SMALL, cupy)


def test_a_variable_in_env_vars_replaces_the_launchers(site, cupy):
    """The docs warn of this, and give the way round it that the last worker takes."""
    cluster = site.drive(DRIVER, launcher("--limit", size(SMALL)))
    cluster.add(0, num_gpus=0.25, env_vars=site.settings("idle=1s"))
    assert cluster.run(0, "take", "driver", TOO_MANY) == TOO_MANY
    assert site.top()[cluster.run(0, "pid")]["limit"] is None

    cluster.add(1, num_gpus=0.25, env_vars={"PYTHONPATH": site.environment["PYTHONPATH"]})
    assert not cluster.run(1, "cupy_is_on_sluice")

    cluster.add(2, num_gpus=0.25, env_vars={"PYTHONPATH": f"${{PYTHONPATH}}:{site.folder}"})
    assert cluster.run(2, "cupy_is_on_sluice")
    meets_its_limit(site, cluster, 2, SMALL, cupy)


def test_a_working_dir_keeps_the_adapters(site, cupy):
    (site.folder / "project").mkdir()
    (site.folder / "project/model.py").touch()
    under = launcher("--limit", size(SMALL))
    cluster = site.drive(DRIVER, under, runtime_env={"working_dir": "project"})
    cluster.add(0)
    meets_its_limit(site, cluster, 0, SMALL, cupy)


@pytest.mark.parametrize("card", ["simulator"])
def test_each_actor_gets_a_share_of_the_card_that_ray_chose(site, cupy):
    """Ray sets CUDA_VISIBLE_DEVICES in a worker that is running already."""
    cluster = site.drive(DRIVER, launcher("--limit", "12.5%"), cards=2)
    for name, source in enumerate(["driver", cupy]):
        cluster.add(name, num_gpus=1)
        meets_its_limit(site, cluster, name, SIMULATED_CARD // 8, source)
    assert sorted(seen["gpu"][-2:] for seen in site.top().values()) == ["00", "01"]
