"""An ordered parallel map over worker processes."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from artzoo.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
# A forked worker shares the parent's model and imports. Forking is unsafe on macOS, and absent on Windows.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
PENDING_ITEMS_PER_JOB = 4

_worker_function: Callable[[Any], Any]
_thread_limit: int | None = None


def count_cores() -> int:
    """Return the number of CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def get_thread_limit() -> int | None:
    """Return the limit of the enclosing `limit_threads`, if any."""
    return _thread_limit


@contextmanager
def limit_threads(thread_count: int) -> Iterator[None]:
    """Limit the intra-op threads of torch, if it is imported, and of ONNX models."""
    global _thread_limit
    previous_limit, _thread_limit = _thread_limit, thread_count
    if torch := sys.modules.get("torch"):
        previous_count = torch.get_num_threads()
        torch.set_num_threads(min(previous_count, thread_count))
    try:
        yield
    finally:
        _thread_limit = previous_limit
        if torch:
            torch.set_num_threads(previous_count)


def _call_function(function: Callable[[Item], Result], item: Item) -> Result | ValueError | OSError:
    try:
        return function(item)
    except (ValueError, OSError) as error:
        return error


def _terminate_with_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os.kill(os.getpid(), signal.SIGTERM)


def bind_worker_to_parent() -> None:
    """Make this worker process ignore Ctrl-C, which its parent handles, and terminate when the parent exits."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_terminate_with_parent, daemon=True).start()


def terminate_workers(executor: ProcessPoolExecutor) -> None:
    """Send SIGTERM to each worker of `executor`, which has this method only from Python 3.14."""
    for process in list(executor._processes.values()):
        process.terminate()


def _initialise_worker(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function
    gc.freeze()  # collecting the parent's garbage could free CUDA memory, which fails after a fork
    bind_worker_to_parent()


def _run_in_worker(item: Any) -> Any:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwinding removes temporary files
    try:
        with limit_threads(1):  # a forked process has no thread pools
            return _call_function(_worker_function, item)
    except KeyboardInterrupt:
        os._exit(1)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _map_in_workers(function: Callable[[Any], Any], items: Iterable[Any], jobs: int) -> Iterator[Any]:
    if START_METHOD == "spawn":
        from joblib import wrap_non_picklable_objects

        function = wrap_non_picklable_objects(function, keep_wrapper=False)
    context, pending = multiprocessing.get_context(START_METHOD), deque[Future]()
    with ProcessPoolExecutor(jobs, context, _initialise_worker, (function,)) as executor:
        try:
            for item in items:
                pending.append(executor.submit(_run_in_worker, item))
                if len(pending) >= PENDING_ITEMS_PER_JOB * jobs:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except BrokenProcessPool as error:
            message = f"One of {jobs} worker processes was killed. If memory ran out, reduce --jobs."
            raise ChildProcessError(message) from error
        except BaseException:
            terminate_workers(executor)
            raise


def map_in_parallel(
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None
) -> Iterator[Result | ValueError | OSError]:
    """Yield `function(item)`, or the ValueError or OSError that it raises, in the order of `items`.

    Args:
        function: May be a closure over a CPU model. Its results must be picklable.
        items: Consumed lazily. Unless it is a sequence, its elements must be picklable.
        jobs: The maximum number of processes. Several items get one thread each, so that rounding is
            independent of `jobs`. None runs in this process, with its thread settings.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be at least 1, not {jobs}.")
    if jobs is None or (isinstance(items, Sequence) and len(items) <= 1):
        yield from (_call_function(function, item) for item in items)
    elif jobs == 1:
        for item in items:
            with limit_threads(1):
                result = _call_function(function, item)
            yield result
    elif isinstance(items, Sequence):  # workers inherit the items, and receive only indices
        indices = range(len(items))
        yield from _map_in_workers(lambda index: function(items[index]), indices, min(jobs, len(items)))
    else:
        yield from _map_in_workers(function, items, jobs)
