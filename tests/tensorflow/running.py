"""A running program, seen as a user would: by its answers, its log and `sluice top`."""

import contextlib
import json
import select
import subprocess
import time

MIB = 1 << 20
CARD = 4096 * MIB
# Only a hang takes this long.
PATIENCE_SECONDS = 300


class ProgramError(Exception):
    """An exception in the program, as `Type: message`."""


class ProgramEnded(Exception):
    """The program ended before it answered. This holds its log."""


def wait_until(condition):
    """TensorFlow lets go of a tensor on a thread of its own, once the copies are seen to end."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Running:
    def __init__(self, command, environment, folder, sluice):
        self.top_command = [sluice, "top", "--json", "--control", folder]
        self.log_path = folder / "log"
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def __call__(self, request):
        with contextlib.suppress(BrokenPipeError):  # The log says more.
            print(request, file=self.process.stdin, flush=True)
        assert select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0], "it hangs"
        line = self.process.stdout.readline()
        if not line:
            # Its pipes close a moment before it is seen to end.
            self.process.wait(PATIENCE_SECONDS)
            raise ProgramEnded(self.log())
        answer = json.loads(line)
        if "error" in answer:
            raise ProgramError(answer["error"])
        return answer["value"]

    def log(self):
        return self.log_path.read_text(errors="replace")

    def devices(self):
        """Sluice's counters for each device that it serves in the program."""
        top = json.loads(subprocess.check_output(self.top_command, env={}))
        return {each["device"]: each for process in top["processes"] for each in process["devices"]}

    def tag(self, device=0):
        """The counters of the tag `tensorflow`, which must be the only one with memory."""
        tags = {each["tag"]: each for each in self.devices()[device]["tags"]}
        assert [name for name in tags if tags[name]["in_use"]] in ([], ["tensorflow"])
        return tags["tensorflow"]

    def mib_in_use(self, device=0):
        """Whole MiB: TensorFlow also keeps a scratch buffer of 1 KiB or so."""
        return self.tag(device)["in_use"] // MIB

    def finish(self):
        """Lets it exit, which it must do cleanly, and gives its log."""
        self.process.communicate(timeout=PATIENCE_SECONDS)
        assert self.process.returncode == 0, self.log()
        return self.log()
