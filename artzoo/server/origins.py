"""ASGI middleware against cross-origin requests and DNS rebinding."""

import socket
from collections.abc import Sequence
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from artzoo.core.errors import InputError

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
RESPONSE_HEADERS = {
    "Cache-Control": "no-store",  # responses contain audio, which a browser must not cache on disk
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def normalise_origin(url: str) -> str:
    """Return `url` as a browser sends it in the Origin header, or raise InputError."""
    parts = urlsplit(url.lower())
    if not parts.scheme or not parts.hostname or parts.path.strip("/") or "*" in url:
        raise InputError(
            f"An origin must be SCHEME://HOST[:PORT], such as http://localhost:5173; got {url!r}."
        )
    default_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    return f"{parts.scheme}://{parts.netloc.removesuffix(default_port)}"


def _parse_hostname(authority: str) -> str | None:
    try:
        return urlsplit(f"//{authority}").hostname
    except ValueError:
        return None


class OriginMiddleware:
    """Rejects a request unless Host names this server, and Origin is absent, its own or in `allowed_origins`."""

    def __init__(self, app: ASGIApp, host: str, allowed_origins: Sequence[str]) -> None:
        self._app, self._allowed_origins = app, allowed_origins
        # A reverse proxy forwards the host name of its own origin.
        self._hostnames = {
            *LOOPBACK_NAMES,
            host.lower(),
            *(urlsplit(url).hostname for url in allowed_origins),
        }

    def _find_violation(self, scope: Scope) -> str | None:
        headers, local_address = Headers(scope=scope), scope["server"][0]
        host, origin = headers.get("host", ""), headers.get("origin")
        hostnames = {*self._hostnames, local_address}
        if not ip_address(local_address).is_loopback:
            machine_name = socket.gethostname().lower()
            hostnames |= {machine_name, f"{machine_name}.local"}
        if _parse_hostname(host) not in hostnames:
            return f"Host {host!r} is not this server. To permit it, start the server with --allow-origin."
        if origin not in (None, f"http://{host}", *self._allowed_origins):
            return f"Origin {origin!r} is not allowed. To permit it, start the server with --allow-origin."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(RESPONSE_HEADERS)
            await send(message)

        if scope["type"] == "lifespan" or not (violation := self._find_violation(scope)):
            await self._app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})  # before the handshake, this is status 403
        else:
            await JSONResponse({"detail": violation}, 403)(scope, receive, send_with_headers)
