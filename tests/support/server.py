"""Running `artzoo serve` on a free loopback port."""

import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import artzoo
from artzoo.server.app import bind_socket, build_app, build_server
from artzoo.server.registry import ModelRegistry


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


@contextmanager
def run_server_thread(limits, sources=(), allowed_origins=()):
    """Yield the HOST:PORT of a server in this process."""
    app = build_app(ModelRegistry(sources, artzoo.load), limits, "127.0.0.1", allowed_origins)
    server = build_server(app, limits)
    with bind_socket("127.0.0.1", 0) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**15)  # backpressure starts early
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def run_server_process(*arguments, **options):
    """Yield the process of `artzoo serve` and the URL that it prints."""
    command = [sys.executable, "-m", "artzoo", "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process, re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.send_signal(signal.SIGTERM)
