import pytest
from cli.conftest import clean_environment, control, library_environment, sluice, start

__all__ = ["clean_environment", "control", "library_environment", "sluice", "start"]


@pytest.fixture(scope="session")
def draw(sluice):
    """draw(trace, *flags) gives the page."""

    def run(trace, *flags):
        result = sluice("report", "-", "-o", "-", *flags, input=trace)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="session")
def package_path(build):
    path = build / "python"
    if not path.is_dir():
        pytest.skip("the Python package was not built")
    return path
