"""TensorFlow's C interface, loaded by a program that is not Python, as in TensorFlow.js."""

import os
import struct
import subprocess
from pathlib import Path

import pytest
from environments import NEWEST, python_of
from running import CARD, MIB, ProgramEnded

WHERE_PYTHON_IS = "import sysconfig; print(*sysconfig.get_config_vars('LIBDIR', 'LDVERSION'))"


def libraries_of(python, version):
    """Old wheels have the C interface in a module, which loads only beside Python's symbols."""
    (package,) = python.parents[1].glob("lib/python*/site-packages/tensorflow")
    if version == NEWEST:
        return [package / "libtensorflow_cc.so.2"]
    where = subprocess.check_output([python, "-c", WHERE_PYTHON_IS], text=True)
    folder, suffix = where.rsplit(maxsplit=1)
    symbols = Path(folder, f"libpython{suffix}.so.1.0")
    if not symbols.exists():
        pytest.skip(f"{symbols} is missing")
    return [symbols, package / "python/_pywrap_tensorflow_internal.so"]


@pytest.mark.parametrize("driver", ["11.0", "13.0"])
def test_a_host_that_is_not_python_is_served(launch, build, installed, version, driver):
    libraries = libraries_of(python_of(installed, version), version)
    host = launch([build / "bin/tensorflow_host", *libraries], ["--limit", "50%"], driver=driver)
    assert host(8 * MIB)
    assert host(24 * MIB)
    assert host.mib_in_use() == 32
    assert host.devices()[0]["bypassed_total"] == 0


def test_a_hosts_memory_fraction_is_kept_to(launch, build, installed, version):
    # The ConfigProto {gpu_options {per_process_gpu_memory_fraction: 0.01}}, with no zero byte.
    config = os.fsdecode(b"\x32\x09\x09" + struct.pack("<d", 0.01))
    libraries = libraries_of(python_of(installed, version), version)
    host = launch([build / "bin/tensorflow_host", *libraries], HOST_CONFIG=config)
    assert host(CARD // 128)
    with pytest.raises(ProgramEnded, match=r"limited it to 40\.96 MiB"):
        host(CARD // 64)
