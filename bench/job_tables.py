"""The whole jobs' figures as rows of tables."""

from __future__ import annotations

from collections.abc import Iterator

from metrics import MIB
from worker import Figures

Table = tuple[str, list[str], list[list[str]]]


def speed_cell(job: Figures, side: str) -> str:
    match = job["speed"].get(side)
    if match is None:
        return "failed" if "error" in job else ""
    return f"{match['ratio']:.3f} ({match['low']:.3f} to {match['high']:.3f})"


def speed_row(name: str, job: Figures) -> list[str]:
    matches = [job["speed"].get(side) for side in ("sluice", "tight")]
    return [
        name,
        *(speed_cell(job, side) for side in ("twin", "sluice", "tight")),
        ", ".join(f"{match['overall']:.3f}" for match in matches if match),
    ]


def agreement(job: Figures, side: str) -> str:
    steps = job["checks"]["stock"]["steps"]
    if steps[0]["digest"] is None or side not in job["sides"]:
        return ""
    if side not in job["results"]:
        return "not needed" if side == "twin" else "failed"
    differing, gap = job["results"][side]["steps"], job["results"][side]["gap"]
    if not differing:
        return "same bits"
    return f"{differing} of {len(steps)} steps differ" + ("" if gap is None else f", by {gap:.0e}")


def mebibytes(amount: int | None, peak: int | None = None) -> str:
    if amount is None:
        return ""
    return f"{amount / MIB:,.0f}" + (f" ({amount / peak:.2f})" if peak else "")


def memory_row(name: str, job: Figures) -> list[str]:
    stock, sluice = job["checks"]["stock"], job["checks"]["sluice"]
    peak = sluice["peak_in_use"]
    amounts = [stock["peak_held"], sluice["peak_held"], *map(job["least"].get, ("stock", "tight"))]
    return [name, mebibytes(peak), *(mebibytes(amount, peak) for amount in amounts)]


def job_tables(jobs: Figures) -> Iterator[Table]:
    judged = {name: job for name, job in jobs.items() if "results" in job}
    yield (
        "Results, against stock's",
        ["Job", "Stock again", "Sluice", "Sluice, limit 3% above", "Allocations served"],
        [
            [
                name,
                *(agreement(job, side) for side in ("twin", "sluice", "tight")),
                f"{job['checks']['sluice']['allocations']:,}",
            ]
            for name, job in judged.items()
        ],
    )
    yield (
        "Whole jobs' memory, MiB (over the peak in use)",
        ["Job", "Peak in use", "Held, stock", "Held, Sluice", "Least, stock", "Least, Sluice"],
        [memory_row(name, job) for name, job in judged.items()],
    )
    if any(job["speed"] for job in jobs.values()):
        yield (
            "Speed / stock's: median step (95% interval)",
            ["Job", "Stock again", "Sluice", "Sluice, limit 3% above", "Those two, all steps"],
            [speed_row(name, job) for name, job in jobs.items()],
        )
