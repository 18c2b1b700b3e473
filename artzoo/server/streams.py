"""The WebSocket protocol of /v1/stream.

Inference runs on the event loop in short slices. A step takes well under a millisecond, and threads would
add GIL contention to every operation in it.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace

import numpy as np
from fastapi import WebSocket, WebSocketDisconnect, status

from artzoo.audio.io import check_sample_rate
from artzoo.core.errors import InputError
from artzoo.server.jobs import encode_frames, format_json
from artzoo.server.limits import CapacityError, Limits, Quota
from artzoo.server.registry import ModelRegistry
from artzoo.trajectory.base import Trajectory
from artzoo.viz.mouth_encoding import encode_mouth

SAMPLE_TYPE = np.dtype("<f4")
SLICE_SECONDS = 0.1  # of audio that one stream processes before it yields to the others
FLUSH_MESSAGE = "flush"
MAX_CLOSE_REASON_BYTES = 123  # RFC 6455
CLOSE_TIMEOUT_SECONDS = 1


def _parse_sample_rate(text: str | None) -> int:
    if text is None:
        raise InputError("The query parameter sample_rate is required, for example sample_rate=48000.")
    try:
        return check_sample_rate(float(text), "query")
    except ValueError as error:
        raise InputError(
            f"sample_rate must be an integer from 8000 to 192000 Hz, got {text[:20]!r}."
        ) from error


class StreamSession:
    """One connection, from its first message to `flush`."""

    def __init__(self, websocket: WebSocket, limits: Limits) -> None:
        self._websocket, self._idle_seconds = websocket, limits.idle_seconds
        self._include_mouth = websocket.query_params.get("mouth") == "true"
        self._buffer, self._is_flushed = bytearray(), False

    async def _receive_message(self) -> None:
        message = await self._websocket.receive()
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        if message.get("bytes") is not None:
            self._buffer += message["bytes"]
        elif message["text"].strip() == FLUSH_MESSAGE:
            self._is_flushed = True
        else:
            raise InputError(
                f"Expected binary samples or the text {FLUSH_MESSAGE!r}, got {message['text'][:20]!r}."
            )

    async def _fill_buffer(self, slice_bytes: int) -> None:
        """Wait for a sample, then add queued messages: a server that is behind catches up in larger steps."""
        if len(self._buffer) < SAMPLE_TYPE.itemsize:
            async with asyncio.timeout(self._idle_seconds):
                while len(self._buffer) < SAMPLE_TYPE.itemsize and not self._is_flushed:
                    await self._receive_message()
        with suppress(TimeoutError):
            async with asyncio.timeout(0):
                while len(self._buffer) < slice_bytes and not self._is_flushed:
                    await self._receive_message()
                await asyncio.sleep(0)  # yields to other connections even if the buffer is full

    async def _send_frames(self, trajectory: Trajectory) -> None:
        if not len(trajectory):
            return
        message = encode_frames(trajectory)
        if self._include_mouth:
            message["mouth"] = encode_mouth(replace(trajectory, values=trajectory.values[-1:]))
        async with asyncio.timeout(self._idle_seconds):
            await self._websocket.send_text(format_json(message))

    async def process_messages(self, registry: ModelRegistry) -> None:
        parameters = self._websocket.query_params
        info = registry.get_info(parameters.get("model") or registry.default_streaming_name)
        if info.latency is None:
            raise InputError(
                f"{info.name} cannot stream. Use POST /v1/predict, or {registry.default_streaming_name}."
            )
        sample_rate = _parse_sample_rate(parameters.get("sample_rate"))
        stream = await asyncio.to_thread(lambda: registry.get_model(info.name).stream(sample_rate))
        slice_bytes = int(SLICE_SECONDS * sample_rate) * SAMPLE_TYPE.itemsize
        while not self._is_flushed or len(self._buffer) >= SAMPLE_TYPE.itemsize:
            await self._fill_buffer(slice_bytes)
            # A message may end within a sample.
            byte_count = min(slice_bytes, len(self._buffer) - len(self._buffer) % SAMPLE_TYPE.itemsize)
            samples = np.frombuffer(self._buffer[:byte_count], SAMPLE_TYPE)
            del self._buffer[:byte_count]
            await self._send_frames(stream.push(samples))
        if self._buffer:
            raise InputError("The total byte count is not a multiple of 4. Samples must be float32.")
        await self._send_frames(stream.flush())


async def _close_connection(websocket: WebSocket, code: int, detail: str = "") -> None:
    with suppress(WebSocketDisconnect, TimeoutError):
        async with asyncio.timeout(CLOSE_TIMEOUT_SECONDS):
            if detail:
                await websocket.send_text(format_json({"detail": detail}))
            await websocket.close(code, detail.encode()[:MAX_CLOSE_REASON_BYTES].decode(errors="ignore"))


async def serve_stream(websocket: WebSocket, registry: ModelRegistry, limits: Limits, quota: Quota) -> None:
    """Run one connection. An error is sent as a message, since a browser hides a rejected handshake's cause."""
    await websocket.accept()
    try:
        with quota.reserve_capacity():
            await StreamSession(websocket, limits).process_messages(registry)
    except WebSocketDisconnect:
        pass
    except InputError as error:
        await _close_connection(websocket, status.WS_1008_POLICY_VIOLATION, str(error))
    except CapacityError as error:
        await _close_connection(websocket, status.WS_1013_TRY_AGAIN_LATER, str(error))
    except TimeoutError:
        detail = f"The stream was idle for the limit of {limits.idle_seconds:g} s."
        await _close_connection(websocket, status.WS_1008_POLICY_VIOLATION, detail)
    else:
        await _close_connection(websocket, status.WS_1000_NORMAL_CLOSURE)
