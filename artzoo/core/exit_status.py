"""Conversion of exceptions to error messages and process exit statuses."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)


def format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return str(error)


def print_error(error: Exception) -> None:
    """Print `error` to standard error, without a traceback."""
    print(f"artzoo: {format_error(error)}", file=sys.stderr)


def log_failure(error: Exception) -> None:
    """Log the error of a skipped file. The running command continues, and finishes with exit status 1."""
    logger.error("Skipped %s", format_error(error))


@contextmanager
def unwind_on_sigterm() -> Iterator[None]:
    """Convert SIGTERM to SystemExit, so that partial files are removed. Lightning needs its own handler."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def run_with_exit_status(action: Callable[[], int | None]) -> int:
    """Call `action` and return its exit status: 0 for None, 1 for a user error, 130 for SIGINT."""
    failures: set[str] = set()

    def record_failure(record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in failures  # a command may read a corpus several times
        failures.add(record.getMessage())
        return is_new

    logger.addFilter(record_failure)
    try:
        status = action() or 0
        if failures:
            print_error(ValueError(f"finished without the unreadable files listed above ({len(failures)})."))
        return status or int(bool(failures))
    except BrokenPipeError:  # the downstream process, such as `head`, closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (ValueError, OSError, ImportError) as error:
        print_error(error)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        logger.removeFilter(record_failure)
