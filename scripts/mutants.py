"""Takes one safeguard at a time out of a copy of the library, and requires that a test fails."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple, Optional

ROOT = Path(__file__).resolve().parent.parent


class Mutant(NamedTuple):
    lacks: str
    path: str
    original: str
    replacement: str
    suite: str  # whose tests are tried


MUTANTS = [
    Mutant(
        "the wait for the fence before an unmap",
        "src/memory/pages.c",
        "if (!is_finished(context, old.last_work))",
        "if (false)",
        "pool",
    ),
    Mutant(
        "the cross-stream wait",
        "src/order/streams.c",
        "return timeline_wait_for(waiter, other, point, why);",
        "return SLUICE_OK;",
        "pool",
    ),
    Mutant(
        "the stream identity check",
        "src/order/streams.c",
        "who->identity = id + 1;",
        "who->identity = (uintptr_t)who->stream;",
        "pool",
    ),
    Mutant(
        "the rollback of a fill that fails halfway",
        "src/memory/pages.c",
        "pages_roll_back_fill(self, fillings, mapped);",
        ";",
        "failures",
    ),
    Mutant(
        "the rollback of a fill whose wait fails",
        "src/pool/occupy.c",
        "pages_roll_back_fill(&self->tier, needed->fillings.items, needed->fillings.count);",
        "",
        "failures",
    ),
    Mutant(
        "the freeing of a page's record when the driver refuses the page",
        "src/memory/tier.c",
        "free(fresh);",
        "",
        "failures",
    ),
    Mutant(
        "the history that a moved page's leftover inherits",
        "src/pool/occupy.c",
        "heap_split_taken(the_heap, taken, place->end), inherited)",
        "heap_split_taken(the_heap, taken, place->end), 0)",
        "random",
    ),
    Mutant(
        "the forgetting that an unmapped slot was touched",
        "src/memory/pages.c",
        "page_table_untouch(place.table, place.slot);",
        "",
        "pool",
    ),
    Mutant(
        "the freezing of a graph's pages",
        "src/pool/arena.h",
        "self->paused || self->freeze.graphs ||",
        "self->paused ||",
        "random",
    ),
    Mutant(
        "the keeping of a spilled page through a pause",
        "src/scope/backup.c",
        "is_parked = with_contents && current->on_host;",
        "is_parked = false;",
        "policy",
    ),
    Mutant(
        "the covering of all streams by a context fence",
        "src/order/timeline.c",
        "cuCtxRecordEvent, self->context, into->event)",
        "cuEventRecord, into->event, CU_STREAM_LEGACY)",
        "random",
    ),
    Mutant(
        "the watcher's look at the device before it blocks launches",
        "src/pool/device_wait.c",
        "if (status == SLUICE_OK && was_idle)",
        "if (status == SLUICE_OK)",
        "contracts",
    ),
    Mutant(
        "the keeping of another graph's outputs",
        "src/graphs/kept.c",
        "if (is_unnamed_graph_pool(graph_pool))",
        "if (false)",
        "contracts",
    ),
    Mutant(
        "the ban on a watcher that would have to load modules",
        "src/pool/device_wait.c",
        "ration(&self->watcher.stock);",
        "",
        "contracts",
    ),
    Mutant(
        "the wait in the watcher",
        "src/pool/device_wait.c",
        "watch_card(self, job->wait.peer_count, &was_idle, &ignored);",
        "SLUICE_OK;",
        "random",
    ),
    Mutant(
        "the ban on context fences where a capture may be open",
        "src/order/context_fence.c",
        "permission.allowed && ",
        "",
        "random",
    ),
    Mutant(
        "the host's wait for a block that any stream may write first",
        "src/pool/state.h",
        "return wanted->timeline->is_device_wide;",
        "return !wanted;",
        "random",
    ),
    Mutant(
        "the telling apart of two clients on one stream",
        "src/order/owned.c",
        "its->contract == wanted.contract",
        "true",
        "contracts",
    ),
    Mutant(
        "the telling apart of one client's arenas",
        "src/pool/readiness.c",
        "the_arena == wanted->arena",
        "true",
        "contracts",
    ),
    Mutant(
        "the check that a block's timeline still has its tenant",
        "src/order/owned.h",
        "line->label == label && ",
        "",
        "contracts",
    ),
    Mutant(
        "the wait for the stream that a stream-owned block is freed on",
        "src/scope/free.c",
        "heir->tenant.stream && heir->tenant.stream != stream",
        "false",
        "random",
    ),
    Mutant(
        "the wait for readers on a peer",
        "src/pool/device_wait.c",
        "self->streams.anywhere ? self->tier.card.peer_count : 0",
        "0",
        "random",
    ),
    Mutant(
        "the wait for another context",
        "src/scope/contract.c",
        "TRY(owned_note_context(&self->streams, named, who->state, why));",
        ";",
        "contracts",
    ),
    Mutant(
        "the report of a context that never allocates",
        "src/api/bypass.c",
        "other_contexts_add(context, id, device)",
        "context || id || device",
        "other_contexts",
    ),
    Mutant(
        "the watcher's wait for another context",
        "src/pool/device_wait.c",
        "watch_other_contexts(job->wait.reading_devices,",
        "watch_other_contexts(0,",
        "other_contexts",
    ),
    Mutant(
        "the wait for a hidden context",
        "src/pool/device_wait.c",
        "hidden_contexts_wait(wait.reading_devices,",
        "hidden_contexts_wait(0,",
        "contracts",
    ),
    Mutant(
        "the watcher's look for a hidden context",
        "src/pool/device_wait.c",
        "hidden_contexts_rule_out(job->wait.reading_devices,",
        "hidden_contexts_rule_out(0,",
        "contracts",
    ),
    Mutant(
        "the keeping of a context that is being waited in",
        "src/order/other_contexts.c",
        "(entry = *link_to(context)) && entry->visitors",
        "(entry = *link_to(context)) && !context",
        "other_contexts",
    ),
    Mutant(
        "the keeping of a graph's scratch for its stream",
        "src/pool/arena.h",
        "line->is_device_wide && the_arena->owner->freeze.graphs",
        "line->is_device_wide && !the_arena",
        "contracts",
    ),
    Mutant(
        "the keeping of older blocks for a graph",
        "src/graphs/kept.c",
        "if (is_live_on(item, owned))",
        "if (false)",
        "contracts",
    ),
    Mutant(
        "the keeping of an owner while its survey lets hits through",
        "src/pool/owner.c",
        " && !each->users && !owner_is_frozen(each)",
        " && !owner_is_frozen(each)",
        "gaps",
    ),
    Mutant(
        "the check that a walk's last block is still in its list",
        "src/pool/walk.c",
        "walk->last && is_where_it_was(self, walk, last)",
        "walk->last",
        "gaps",
    ),
    Mutant(
        "the mark on a block that has been merged away",
        "src/heap/heap.c",
        "upper->state = BLOCK_TAKEN;",
        "",
        "gaps",
    ),
    Mutant(
        "the sparing of an idle page that was used since the tick looked",
        "src/pool/release.c",
        "if (bit_is_set(table->touched, slot))",
        "if (false)",
        "gaps",
    ),
    Mutant(
        "the wake-up by a call in the middle of a tick",
        "src/pool/tick.c",
        "quiet &= self->dormant && ",
        "quiet &= ",
        "gaps",
    ),
    Mutant(
        "the look for a reset between two batches",
        "src/pool/context.c",
        "return pool_refuse_if_reset(self, why);",
        "return SLUICE_OK;",
        "gaps",
    ),
    Mutant(
        "the bound on a trim beside a busy thread",
        "src/pool/release.c",
        "!job->bytes_to_break_off ||",
        "",
        "gaps",
    ),
    Mutant(
        "the second survey of a trim that let hits through",
        "src/pool/release.c",
        "if (status == SLUICE_OK && job.has_yielded)",
        "if (false)",
        "gaps",
    ),
    Mutant(
        "the keeping apart of a hit's free during a trim",
        "src/pool/settle.c",
        "each->heap.keep_epochs_apart = self->epoch_keepers > 0;",
        ";",
        "gaps",
    ),
    Mutant(
        "the check that a lead is still a free block",
        "src/pool/survey.c",
        "item->state == BLOCK_FREE && has_movable_pages",
        "has_movable_pages",
        "scale",
    ),
    Mutant(
        "the device order of a stream-owned block among those of another size",
        "src/pool/detour.c",
        "moved->timeline = self->streams.anywhere;",
        "",
        "contracts",
    ),
    Mutant(
        "the forgetting of the modules that a reset destroyed",
        "src/pool/context.c",
        "watcher_forget_modules(&self->watcher);",
        "",
        "contracts",
    ),
    Mutant(
        "the check that a report's listed blocks are still live",
        "src/observe/census.c",
        "if (shortage_still_has(lack, listed))",
        "if (true)",
        "explain",
    ),
    Mutant(
        "the ban on making an unread report in a forked child",
        "src/api/report.c",
        "unread && !process_is_closed()",
        "unread",
        "explain",
    ),
    Mutant(
        "the look at a block's mark before it is freed",
        "src/heap/block.h",
        "return wanted->marks >> self->mark & 1;",
        "return true;",
        "marks",
    ),
    Mutant(
        "the new mark of a block from a cache",
        "src/pool/cache.c",
        "block_set_mark(item, mark);",
        "block_set_mark(item, mark ? mark : item->mark);",
        "marks",
    ),
    Mutant(
        "the refusal of marks on the plain back end",
        "src/scope/hits.c",
        "LIKELY(payer && pool_has_vmm(self))",
        "LIKELY(payer)",
        "marks",
    ),
]


class Copy(NamedTuple):
    source: Path
    build: Path
    jobs: str

    def make(self, *targets: str) -> None:
        run_quietly("cmake", "--build", str(self.build), "-j", self.jobs, "--target", *targets)

    def first_failure(self, pattern: str) -> Optional[str]:
        command = ["ctest", "-LE", "gpu", "-R", pattern, "--no-tests=error", "--stop-on-failure"]
        result = subprocess.run(
            command, cwd=self.build, capture_output=True, text=True, check=False
        )
        failed = re.search(r"The following tests FAILED:\s+\d+ - (\S+)", result.stdout)
        if result.returncode and not failed:
            sys.exit(f"mutants: ctest could not run {pattern}:\n{result.stderr}")
        return failed[1] if failed else None


def run_quietly(*command: str) -> None:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{result.stdout}{result.stderr}mutants: this failed: {' '.join(command)}")


def mutated(mutant: Mutant) -> str:
    path = ROOT / mutant.path
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    if text.count(mutant.original) != 1:
        sys.exit(f"mutants: {mutant.path} no longer has exactly one `{mutant.original}`")
    return text.replace(mutant.original, mutant.replacement)


def is_caught(copy: Copy, mutant: Mutant, text: str) -> bool:
    path = copy.source / mutant.path
    library = (copy.build / "lib/libsluice.so").resolve()
    intact = path.read_bytes()
    path.write_text(text, encoding="utf-8")
    copy.make("sluice")
    test = copy.first_failure(f"^{mutant.suite}[.]")
    path.write_bytes(intact)
    shutil.copyfile(copy.build / "intact.so", library)
    if not test:
        verdict = f"NOT CAUGHT by any of the {mutant.suite} tests"
    elif copy.first_failure(f"^{re.escape(test)}$"):
        test, verdict = None, f"NOT PROVED, since {test} fails anyway"
    else:
        verdict = f"caught by {test}"
    print(f"without {mutant.lacks}: {verdict}", flush=True)
    return test is not None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--only-match", action="store_true", help="only check that each snippet occurs once"
    )
    arguments = parser.parse_args()
    texts = [mutated(mutant) for mutant in MUTANTS]
    if arguments.only_match:
        return 0
    with tempfile.TemporaryDirectory(prefix="sluice-mutants-") as folder:
        copy = Copy(Path(folder, "source"), Path(folder, "build"), str(arguments.jobs))
        shutil.copytree(
            ROOT, copy.source, symlinks=True, ignore=shutil.ignore_patterns(".*", "build*")
        )
        run_quietly(
            "cmake", "-S", str(copy.source), "-B", str(copy.build), "-DCMAKE_BUILD_TYPE=Debug"
        )
        copy.make(*sorted({f"{mutant.suite}_tests" for mutant in MUTANTS}))
        shutil.copyfile(copy.build / "lib/libsluice.so", copy.build / "intact.so")
        caught = [is_caught(copy, mutant, text) for mutant, text in zip(MUTANTS, texts)]
    return int(not all(caught))


if __name__ == "__main__":
    sys.exit(main())
