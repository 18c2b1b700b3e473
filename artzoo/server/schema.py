"""The OpenAPI description of the routes."""

from typing import Any

from pydantic import BaseModel, Field

from artzoo.core.constants import CHANNELS, FRAME_RATE
from artzoo.server.limits import MEGABYTE, Limits


class Prediction(BaseModel):
    model: str
    channels: list[str] = Field(examples=[CHANNELS])
    units: str = Field(examples=["z"])
    rate: float = Field(description="Frames per second", examples=[FRAME_RATE])
    times: list[float] = Field(description="Seconds from the start of the audio, one per frame")
    values: list[list[float | None]] = Field(
        description="Frames by 12 channels, in z units; null if untrained"
    )


class Error(BaseModel):
    detail: str


_AUDIO_FILE = {"type": "string", "format": "binary"}
_FORM = {
    "type": "object",
    "required": ["file"],
    "properties": {
        "file": _AUDIO_FILE,
        "text": {
            "type": "string",
            "default": "",
            "description": "The transcript, for a model that requires one",
        },
    },
}
# The routes parse their bodies themselves, so FastAPI cannot infer this.
UPLOAD_BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {"schema": _FORM},
        "application/octet-stream": {"schema": _AUDIO_FILE},
    },
}
PREDICT_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"model": Prediction, "content": {"text/csv": {}}},
    400: {"model": Error, "description": "Invalid audio, model or transcript"},
    408: {"model": Error, "description": "The upload timed out"},
    413: {"model": Error, "description": "The size, duration or transcript exceeds its limit"},
    503: {"model": Error, "description": "The server is at capacity"},
}


def describe_api(limits: Limits) -> str:
    """Return the Markdown introduction. OpenAPI cannot describe a WebSocket as an operation."""
    return f"""\
Estimates lip, jaw and tongue trajectories from speech. Frames are at {FRAME_RATE} Hz, in z units, with the channels
`{" ".join(CHANNELS)}`.

### WebSocket `/v1/stream?model=live-aai&sample_rate=48000`

1. Send mono float32 little-endian samples, with full scale 1, as binary messages of any length.
2. Receive JSON objects with `times` (seconds) and `values` (frames by 12) as frames become final.
3. Send the text `flush`. The server sends the remaining frames and closes with code 1000.

The values equal those of `POST /v1/predict`. On an error, the server sends `{{"detail": "..."}}` and closes with
code 1008 (invalid input or idle timeout) or 1013 (at capacity). An oversized message closes with 1009.

### Limits

- An upload: {limits.upload_bytes / MEGABYTE:g} MB, {limits.audio_seconds:g} s of audio, and
  {limits.transcript_characters:,} characters of transcript.
- A stream message: {limits.message_bytes / MEGABYTE:g} MB.
- Concurrency: {limits.stream_count} streams and {limits.job_count} predictions.
- Idle timeout: {limits.idle_seconds:g} s.
"""
