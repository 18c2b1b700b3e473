"""HTTP timeouts that uvicorn lacks. It has one only for a connection that is silent after a response."""

import asyncio
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from artzoo.server.limits import Limits


class TimeoutProtocol(H11Protocol):
    """Closes a connection that does not finish its next request's headers, or does not read its response."""

    def __init__(self, limits: Limits, **options: Any) -> None:
        super().__init__(**options)
        self._limits = limits

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(self._limits.idle_seconds, self._close_if_idle)

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._timer = self.loop.call_later(self._limits.idle_seconds, self._close_if_idle)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _close_if_idle(self) -> None:
        is_websocket = self.transport.get_protocol() is not self
        if not is_websocket and (self.cycle is None or self.cycle.response_complete):
            self.transport.close()  # waits until the client has read the buffered response
            self._timer = self.loop.call_later(self._limits.upload_seconds, self.transport.abort)
