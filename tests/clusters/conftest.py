"""Real Ray and Dask, as local clusters. `make cluster-test` installs them."""

import importlib.util
import os
import tempfile
from pathlib import Path

import pytest
from cluster_site import Site

pytest.register_assert_rewrite("cluster_checks")


@pytest.fixture(params=["simulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def card(request):
    return request.param


@pytest.fixture
def site(card, sluice_bin):
    if "SLUICE_CLUSTERS" not in os.environ:
        pytest.skip("run by make cluster-test")
    packages = Path(os.environ["SLUICE_CLUSTERS"]).resolve()
    # The paths of Ray's sockets would be too long under pytest's own folder.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        made = Site(Path(folder), packages, is_simulated=card == "simulator")
        yield made
        made.close()


@pytest.fixture
def cupy(card):
    """CuPy does not start on the simulator, where the package's tests have a stand-in for it."""
    if card == "gpu" and not importlib.util.find_spec("cupy"):
        pytest.skip("cupy is not installed")
    return "cupy"
