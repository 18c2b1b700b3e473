"""A queue of runs in shared memory, from which each `--jobs` worker claims its next run."""

import time
from collections.abc import Iterator, Sequence
from multiprocessing.context import BaseContext

from artzoo.studies.grid import Run

PENDING, RELEASED = -1, -2  # any other state is the index of the worker that holds the run
POLL_SECONDS = 0.2


class RunQueue:
    """Parents are claimed first, and a fine-tuning run only after its parent is released."""

    def __init__(self, runs: Sequence[Run], context: BaseContext) -> None:
        parents = {run.parent for run in runs}
        self.runs = sorted(runs, key=lambda run: (run not in parents, run.parent is not None))
        self._states = context.Array("i", [PENDING] * len(runs))

    def claim_run(self, worker_index: int) -> Run | None:
        """Return a pending run whose parent is released or not queued, or None if there is no such run."""
        with self._states.get_lock():
            states = dict(zip(self.runs, self._states[:], strict=True))
            for index, run in enumerate(self.runs):
                if states[run] == PENDING and (
                    not run.parent or states.get(run.parent, RELEASED) == RELEASED
                ):
                    self._states[index] = worker_index
                    return run
        return None

    def release_run(self, worker_index: int) -> None:
        """Release the worker's run, if any, whether it finished or failed."""
        with self._states.get_lock():
            self._states[:] = [RELEASED if state == worker_index else state for state in self._states[:]]

    def iter_runs(self, worker_index: int) -> Iterator[Run]:
        """Yield claimed runs until none is pending. Each is released when the next is requested."""
        while PENDING in self._states[:]:
            if run := self.claim_run(worker_index):
                yield run
                self.release_run(worker_index)
            else:
                time.sleep(POLL_SECONDS)
