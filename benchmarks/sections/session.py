"""What one run's sections share: its options, and the first calls that they have timed."""

import sys
from collections import defaultdict
from contextlib import ExitStack, contextmanager

from tables import Row
from timing import Worker, prepare, race


class Session:
    def __init__(self, peers, only, rounds, threads):
        self.peers, self.only = peers, only
        self.rounds, self.threads = rounds, threads
        self.first_calls = defaultdict(dict)
        """Seconds, by case and engine."""

    def chosen(self, cases):
        """The cases that were asked for, each announced as its turn comes."""
        for case in cases:
            if not self.only or case.name in self.only:
                print(f"measuring {case.name}", file=sys.stderr, flush=True)
                yield case

    @contextmanager
    def workers(self):
        """Workers by engine. Each starts when it is first needed, and ends with the block."""
        with ExitStack() as stack:
            yield _OnDemand(lambda engine: stack.enter_context(Worker(engine)))

    def speed_rows(self, cases, peers, unit=1e-3):
        """Lamina's time beside the fastest of `peers` on each case, in `unit` seconds."""
        engines = ["lamina", *(peer for peer in peers if peer in self.peers)]
        rows = []
        with self.workers() as workers:
            for case in self.chosen(cases if len(engines) > 1 else []):
                jobs = {engine: job for engine, job in case.jobs().items() if engine in engines}
                if len(jobs) == 1:
                    continue
                first = prepare(case, jobs, workers)
                self.first_calls[case.name] = first | self.first_calls[case.name]
                seconds = race({engine: workers[engine] for engine in jobs}, self.rounds)
                rows.append(compared(case, {engine: t / unit for engine, t in seconds.items()}))
        return rows


class _OnDemand(dict):
    def __init__(self, make):
        self._make = make

    def __missing__(self, key):
        return self.setdefault(key, self._make(key))


def compared(case, figures):
    """A row of figures of which less is better: the first against the best of the others."""
    ours, *others = figures.values()
    return Row(case.name, case.about, figures, min(others) / ours)
