"""An engine's process. It imports only what its jobs need, and answers `timing.Worker`."""

import pkgutil
import re
import statistics
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path

import numpy

ROOT = Path(__file__).resolve().parent.parent
ROUND_SECONDS = 0.1
FEWEST_CALLS = 3
MEMORY_CALLS = 3


class Engine:
    """Holds one job's call at a time. Each public method is a request."""

    def __init__(self):
        self._call = None

    def evaluate(self, job):
        """What the job's builder returns."""
        return pkgutil.resolve_name(job.builder)(*job.arguments)

    def prepare(self, job):
        """Build the job's call and make it once. The seconds of that call, and its results."""
        self._call = None
        self._call = self.evaluate(job)
        start = time.perf_counter()
        results = self._call()
        return time.perf_counter() - start, _arrays(results)

    def results(self):
        """Those of one more call."""
        return _arrays(self._call())

    def round(self):
        """The median time of a call. Quick calls are timed in batches, to hide the clock's cost."""
        call, times, batch = self._call, [], 1
        deadline = time.perf_counter() + ROUND_SECONDS
        while len(times) < FEWEST_CALLS or time.perf_counter() < deadline:
            start = time.perf_counter()
            for _ in range(batch):
                call()
            elapsed = time.perf_counter() - start
            times.append(elapsed / batch)
            batch *= 2 if elapsed < 2e-4 else 1
        self.settle()
        return statistics.median(times)

    def settle(self):
        """Wait, for a second at most, until no thread spins and so takes from the next turn."""
        for _ in range(100):
            used = time.process_time()
            time.sleep(0.01)
            if time.process_time() - used < 0.001:
                return

    def resident(self):
        """The bytes that the process holds now."""
        return _status("VmRSS")

    def peaks(self):
        """The most bytes resident during a few more calls, and since the process began."""
        earlier = _status("VmHWM")
        Path("/proc/self/clear_refs").write_text("5")  # Starts the high-water mark anew.
        for _ in range(MEMORY_CALLS):
            self._call()
        during = _status("VmHWM")
        return during, max(during, earlier)


def _status(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1])


def _arrays(results):
    return [numpy.asarray(x) for x in (results if type(results) in (tuple, list) else [results])]


def serve(connection):
    engine = Engine()
    for request, arguments in iter(connection.recv, None):
        connection.send(getattr(engine, request)(*arguments))


if __name__ == "__main__":
    sys.path += [str(ROOT / "examples"), str(ROOT / "tests")]
    serve(Connection(int(sys.argv[1])))
