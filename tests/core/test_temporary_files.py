import os
import signal
import subprocess
import sys

import pytest

from artzoo.core.filesystem import atomic_write, check_directory_empty, write_text
from artzoo.core.temporary_files import remove_orphaned_files

pytestmark = pytest.mark.skipif(os.name == "nt", reason="requires POSIX signals")

WRITER = """
import os, sys
from artzoo.core.exit_status import unwind_on_sigterm
from artzoo.core.filesystem import atomic_directory, atomic_write

with unwind_on_sigterm(), atomic_write("a.csv") as file, atomic_directory("corpus") as directory:
    file.write_text("partial")
    (directory / "a.csv").write_text("partial")
    os.kill(os.getpid(), int(sys.argv[1]))
"""


def list_names(directory):
    return [path.name for path in directory.iterdir()]


def run_killed_writer(directory, signal_number):
    return subprocess.run([sys.executable, "-c", WRITER, str(int(signal_number))], cwd=directory).returncode


def test_sigterm_leaves_no_partial_files(tmp_path):
    assert run_killed_writer(tmp_path, signal.SIGTERM) == 143
    assert list_names(tmp_path) == []


def test_next_write_removes_the_files_of_a_killed_process(tmp_path):
    run_killed_writer(tmp_path, signal.SIGKILL)
    assert len(list_names(tmp_path)) == 2
    write_text(tmp_path / "b.txt", "complete")
    assert list_names(tmp_path) == ["b.txt"]


def test_directory_with_only_orphaned_files_counts_as_empty(tmp_path):
    run_killed_writer(tmp_path, signal.SIGKILL)
    check_directory_empty(tmp_path)
    assert list_names(tmp_path) == []


def test_files_that_may_be_in_use_are_kept(tmp_path):
    recent, old, foreign = ".artzoo-00000000-1-0123456789ab", ".artzoo-0123456789ab.csv", ".artzoo-notes"
    for name in (recent, old, foreign):
        (tmp_path / name).touch()
    for name in (old, foreign):
        os.utime(tmp_path / name, (0, 0))
    with atomic_write(tmp_path / "a.txt") as temporary:
        temporary.write_text("complete")
        remove_orphaned_files(tmp_path)
    assert set(list_names(tmp_path)) == {recent, foreign, "a.txt"}
