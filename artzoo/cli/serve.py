"""`artzoo serve`: the web page, HTTP API and WebSocket stream."""

import argparse
import os
import sys
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from typing import TYPE_CHECKING

from artzoo.cli.model_options import add_loading_options, load_model
from artzoo.core.errors import import_optional

if TYPE_CHECKING:
    from artzoo.models import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="0 selects a free port (default: %(default)s)")
    parser.add_argument(
        "--allow-origin",
        action="append",
        default=[],
        metavar="URL",
        help="also accept pages from this origin, such as http://localhost:5173; repeatable",
    )
    model_help = "also serve this name, checkpoint directory, ONNX file or hf://OWNER/REPO; repeatable"
    parser.add_argument("-m", "--model", action="append", default=[], help=model_help)
    add_loading_options(parser)


def _load_source(args: argparse.Namespace, source: str) -> "Model":
    return load_model(argparse.Namespace(**vars(args) | {"model": source}))


def _print_address(address: str, port: int) -> None:
    parsed = ip_address(address)
    host = "localhost" if parsed.is_unspecified else f"[{address}]" if parsed.version == 6 else address
    print(f"artzoo is serving at http://{host}:{port}/ (press Ctrl-C to stop)", flush=True)
    if not parsed.is_loopback:
        print("artzoo: other machines can connect, without authentication or encryption.", file=sys.stderr)


def run_command(args: argparse.Namespace) -> None:
    for module in ("fastapi", "fastapi_offline", "python_multipart", "uvicorn", "websockets"):
        import_optional(module, "serve")
    # Blocks are too small to parallelise, and idle threads spin-wait. torch reads this when it is imported.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    from artzoo.server.app import bind_socket, build_app, build_server
    from artzoo.server.limits import Limits
    from artzoo.server.origins import normalise_origin
    from artzoo.server.registry import ModelRegistry

    allowed_origins, limits = [normalise_origin(url) for url in args.allow_origin], Limits()
    with bind_socket(args.host, args.port) as listener:
        registry = ModelRegistry(args.model, partial(_load_source, args))
        registry.get_model(registry.default_streaming_name)  # the first stream must not wait for imports
        server = build_server(build_app(registry, limits, args.host, allowed_origins), limits)
        _print_address(*listener.getsockname()[:2])
        with suppress(KeyboardInterrupt):
            server.run([listener])
