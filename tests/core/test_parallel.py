import itertools
import multiprocessing
import os
import signal
import threading
import time

import pytest
import torch

from artzoo.core import parallel
from artzoo.core.errors import InputError
from artzoo.core.filesystem import atomic_write
from artzoo.core.parallel import map_in_parallel


@pytest.mark.parametrize("jobs", [None, 1, 3])
@pytest.mark.parametrize("container", [list, iter])
def test_results_and_errors_keep_input_order(jobs, container):
    def square_number(number):
        time.sleep(0.02 * (number == 0))
        if number == 7:
            raise InputError("seven")
        return number**2

    results = list(map_in_parallel(square_number, container(range(30)), jobs))
    assert isinstance(error := results.pop(7), InputError)
    assert (str(error), results) == ("seven", [number**2 for number in range(30) if number != 7])


def test_sequence_items_need_not_be_picklable():
    assert list(map_in_parallel(lambda lock: lock.locked(), [threading.Lock()] * 3, 2)) == [False] * 3


@pytest.mark.slow
def test_spawned_workers_accept_closures(monkeypatch):
    monkeypatch.setattr(parallel, "START_METHOD", "spawn")
    offset = 10
    assert list(map_in_parallel(lambda item: item() + offset, [lambda: 1, lambda: 2], 2)) == [11, 12]


@pytest.mark.parametrize("jobs", [1, 2])
def test_items_run_on_one_thread(jobs):
    original_count = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert list(map_in_parallel(lambda _: torch.get_num_threads(), range(2), jobs)) == [1, 1]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(original_count)


def test_input_is_consumed_lazily():
    counter = itertools.count()
    assert next(map_in_parallel(abs, counter, 2)) == 0
    assert next(counter) <= 2 * parallel.PENDING_ITEMS_PER_JOB


def test_unexpected_exception_propagates():
    with pytest.raises(ZeroDivisionError):
        list(map_in_parallel(lambda number: 1 / number, range(3), 2))


def test_killed_worker_raises_error():
    with pytest.raises(OSError, match="reduce --jobs"):
        list(map_in_parallel(lambda _: os.kill(os.getpid(), signal.SIGKILL), range(2), 2))


def test_closing_terminates_workers_and_removes_temporary_files(tmp_path):
    def write_slowly(index):
        if index:
            with atomic_write(tmp_path / "output") as path:
                path.write_text("partial")
                time.sleep(60)
        while not any(tmp_path.iterdir()):
            time.sleep(0.01)

    children = multiprocessing.active_children()
    results = map_in_parallel(write_slowly, range(2), 2)
    next(results)
    results.close()
    assert (list(tmp_path.iterdir()), multiprocessing.active_children()) == ([], children)
