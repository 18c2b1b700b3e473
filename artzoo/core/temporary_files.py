"""Names for partial files that identify their process, and removal of those that a killed process left."""

import os
import re
import shutil
import socket
import time
import uuid
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

# Groups: host ID and process ID. Version 0.1.0 wrote neither.
NAME_PATTERN = re.compile(r"\.artzoo-(?:([0-9a-f]{8})-(\d{1,9})-)?[0-9a-f]{12}(?:\.[^.]*)?")
MAX_AGE_SECONDS = 7 * 24 * 3600  # applies if the process cannot be queried, as on another host
SCAN_INTERVAL_RATIO = 100  # of the time between scans of a directory to the duration of one

_next_scan_times: dict[Path, float] = {}


@cache
def _get_host_id() -> str:
    """Identify the scope in which a process ID is valid: the host and, on Linux, the PID namespace."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return f"{zlib.crc32(os.fsencode(socket.gethostname() + namespace)):08x}"


def _is_orphaned(path: Path, host_id: str | None, process_id: str) -> bool:
    if host_id != _get_host_id() or os.name == "nt":  # on Windows, signal 0 is Ctrl-C
        return time.time() - path.lstat().st_mtime > MAX_AGE_SECONDS
    try:
        os.kill(int(process_id), 0)
    except ProcessLookupError:
        return True
    return False


def remove_orphaned_files(directory: Path) -> None:
    """Remove the partial files and directories in `directory` whose process has ended. Errors are ignored."""
    with suppress(OSError):
        for name in os.listdir(directory):  # noqa: PTH208 (a Path for each entry is ten times slower)
            if match := NAME_PATTERN.fullmatch(name):
                with suppress(OSError):
                    if _is_orphaned(path := directory / name, *match.groups()):
                        shutil.rmtree(path) if path.is_dir() else path.unlink()


def make_temporary_path(path: Path) -> Path:
    """Return an unused hidden sibling of `path` with the same suffix. Its directory is created and cleaned."""
    directory = path.parent.absolute()
    directory.mkdir(parents=True, exist_ok=True)
    # A scan for every write would make filling a directory quadratic.
    if (start := time.monotonic()) >= _next_scan_times.get(directory, 0):
        start_cpu_time = time.thread_time()
        remove_orphaned_files(directory)
        _next_scan_times[directory] = start + SCAN_INTERVAL_RATIO * (time.thread_time() - start_cpu_time)
    return path.with_name(f".artzoo-{_get_host_id()}-{os.getpid()}-{uuid.uuid4().hex[:12]}{path.suffix}")
