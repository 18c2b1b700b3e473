"""The queue from which `--jobs` workers claim runs."""

import multiprocessing

from hypothesis import given
from hypothesis import strategies as st

from artzoo.studies import regimes
from artzoo.studies.grid import expand_runs
from artzoo.studies.run_queue import RunQueue


@given(st.lists(st.integers(0, 3), max_size=60), st.integers(0, 3))
def test_each_run_is_claimed_once_after_its_parent_is_released(worker_indices, finished_count):
    runs = expand_runs(regimes.list_groups(["mfcc", "phn"], (), "generic"), ["a", "b"], 1)
    queue = RunQueue(runs[finished_count:], multiprocessing.get_context("spawn"))
    released, active = runs[:finished_count], {}
    for worker_index in [*worker_indices, *list(range(4)) * len(runs)]:
        queue.release_run(worker_index)
        released += filter(None, [active.pop(worker_index, None)])
        if run := queue.claim_run(worker_index):
            assert run.parent in (None, *released)
            active[worker_index] = run
    assert sorted(run.name for run in released) == sorted(run.name for run in runs)
