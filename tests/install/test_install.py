"""Installs the build that $SLUICE_BUILD names, moves the prefix, and uses it as others would."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from built import BUILD, ROOT

STRICT = ["-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror"]
EXAMPLES = (ROOT / "examples/README.md").read_text()
# The compiler and its standard, the program, and what it prints.
CONSUMERS = {
    "C": (
        "cc",
        "-std=c99",
        ROOT / "examples/c/holes.c",
        re.search(r"holes\n([^`$]*)```", EXAMPLES)[1],
    ),
    "CXX": (
        "c++",
        "-std=c++11",
        ROOT / "tests/install/consumer/consumer.cpp",
        "1000 bytes in use\n",
    ),
}


def run(*command, **variables):
    if shutil.which(command[0]) is None and not isinstance(command[0], Path):
        pytest.skip(f"{command[0]} is not installed")
    environment = {"PATH": os.environ["PATH"], **variables}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def dynamic_entries(path, kind):
    return re.findall(rf"\({kind}\).*\[(.*)\]", run("readelf", "--dynamic", path))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_the_program_finds_its_libraries(prefix, tmp_path):
    trace = tmp_path / "trace.csv"
    trace.write_text("Thread,Time,Action,Pointer,Size,Stream\n1,0,allocate,0x100,4096,0\n")
    output = run(prefix / "bin/sluice", "replay", trace, "--simulate", "64MiB", "--json")
    assert json.loads(output)["peak_in_use"] == 4096
    assert dynamic_entries(prefix / "bin/sluice", "R(?:UN)?PATH") == ["$ORIGIN/../lib"]


def test_no_package_file_names_a_fixed_folder(prefix):
    files = [*prefix.rglob("*.cmake"), *prefix.rglob("*.pc")]
    assert files
    for path in files:
        for folder in (ROOT, BUILD, prefix.parent, "/usr/local"):
            assert f"{folder}/" not in path.read_text(), path


def test_the_library_is_versioned(prefix):
    library = prefix / "lib/libsluice.so"
    (soname,) = dynamic_entries(library, "SONAME")
    assert re.fullmatch(r"libsluice\.so\.\d+", soname)
    assert (prefix / "lib" / soname).samefile(library)


def test_the_library_exports_the_header_and_nothing_else(prefix):
    listing = run("nm", "--dynamic", "--defined-only", prefix / "lib/libsluice.so")
    # Kind A is the name of a symbol version. The private one is for the preload library.
    symbols = (line.split() for line in listing.splitlines() if "@SLUICE_PRIVATE" not in line)
    public = [name for _, kind, name in symbols if kind != "A" and "@SLUICE_PRIVATE" not in name]
    exported = {name.partition("@")[0] for name in public}
    declared = set(re.findall(r"\b(sluice_\w+)\(", (prefix / "include/sluice.h").read_text()))
    assert "sluice_alloc" in declared
    assert exported == declared


def test_the_library_needs_only_libc(prefix):
    needed = dynamic_entries(prefix / "lib/libsluice.so", "NEEDED")
    assert needed
    # Before glibc 2.34, threads and dlopen were in files of their own.
    assert [name for name in needed if not re.match(r"lib(c|dl|pthread)\.so|ld-linux", name)] == []


@pytest.mark.parametrize("language", CONSUMERS)
def test_a_consumer_by_pkg_config(prefix, tmp_path, language):
    compiler, standard, source, output = CONSUMERS[language]
    search_path = str(prefix / "lib/pkgconfig")
    flags = shlex.split(
        run("pkg-config", "--cflags", "--libs", "sluice", PKG_CONFIG_PATH=search_path)
    )
    program = tmp_path / "consumer"
    run(compiler, standard, *STRICT, source, "-o", program, *flags)
    assert run(program, LD_LIBRARY_PATH=str(prefix / "lib"), SLUICE="driver=sim") == output


@pytest.mark.parametrize("language", CONSUMERS)
def test_a_consumer_by_find_package(prefix, tmp_path, language):
    compiler, standard, source, output = CONSUMERS[language]
    run(compiler, "--version")
    definitions = [
        f"-DCMAKE_PREFIX_PATH={prefix}",
        f"-DCMAKE_{language}_FLAGS={' '.join([standard, *STRICT])}",
    ]
    run("cmake", "-S", source.parent, "-B", tmp_path, *definitions)
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / source.stem, SLUICE="driver=sim") == output
