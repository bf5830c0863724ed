"""What must hold of two workers, named 0 and 1, however they came by their limits."""

from cluster_jobs import BLOCK

SMALL, LARGE = 4 * BLOCK, 6 * BLOCK
TOO_MANY = 10  # blocks, for either limit


def size(limit):
    return f"{limit >> 20}MiB"


def meets_its_limit(site, cluster, name, limit, source="driver"):
    """For a worker that holds nothing yet."""
    assert cluster.run(name, "take", source, TOO_MANY) == limit // BLOCK
    seen = site.top()[cluster.run(name, "pid")]
    assert (seen["limit"], seen["in_use"], seen["held"]) == (limit, limit, limit)


def share_a_card(site, cluster, limits, source="driver"):
    """The first runs out of memory, and the second goes on until it meets its own limit."""
    pids = first, second = [cluster.run(name, "pid") for name in (0, 1)]
    counts = [limit // BLOCK for limit in limits]
    assert [cluster.run(name, "take", source, 1) for name in (0, 1)] == [1, 1]
    before = site.top()
    assert {pid: seen["limit"] for pid, seen in before.items()} == dict(zip(pids, limits))
    assert before[first]["gpu"] == before[second]["gpu"]

    assert cluster.run(0, "take", source, TOO_MANY) == counts[0] - 1
    after = site.top()
    assert (after[first]["in_use"], after[first]["held"]) == (limits[0], limits[0])
    assert after[first]["failures"] > 0
    assert (after[second]["in_use"], after[second]["failures"]) == (BLOCK, 0)

    # A simulated card belongs to one process, so only on a GPU does the second see it fill.
    grown = after[first]["held"] - before[first]["held"]
    for pid in [first] if site.is_simulated else pids:
        assert abs(before[pid]["card_free"] - after[pid]["card_free"] - grown) <= BLOCK // 2

    assert cluster.run(1, "take", source, TOO_MANY) == counts[1] - 1
    assert [cluster.run(name, "count_intact") for name in (0, 1)] == counts


def restart_the_first(site, cluster, limit, source="driver"):
    """After share_a_card. The new process has `limit`, and the other worker is undisturbed."""
    crashed, kept = cluster.run(0, "pid"), cluster.run(1, "count_intact")
    cluster.crash(0)
    meets_its_limit(site, cluster, 0, limit, source)
    listed = set(site.top())
    assert listed == {cluster.run(name, "pid") for name in (0, 1)}
    assert crashed not in listed
    assert cluster.run(1, "count_intact") == kept
