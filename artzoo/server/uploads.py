"""Reading an uploaded audio file into memory, within the limits."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from fastapi import HTTPException, Request
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from artzoo.core.errors import InputError
from artzoo.server.jobs import Job
from artzoo.server.limits import MEGABYTE, Limits, Quota
from artzoo.server.registry import ModelRegistry

DEFAULT_FILE_NAME = "upload"
MAX_FILE_NAME_LENGTH = 200
FORM_FIELDS = ("model", "text", "audio_channel")


class UploadReader:
    def __init__(self, registry: ModelRegistry, limits: Limits) -> None:
        self._registry, self._limits = registry, limits
        # Bytes are counted rather than connections, so that stalled uploads do not block others.
        description = f"{limits.total_upload_bytes / MEGABYTE:g} MB of concurrent uploads"
        self._quota = Quota(limits.total_upload_bytes, description)

    def _check_size(self, byte_count: int) -> None:
        if byte_count > (limit := self._limits.upload_bytes):
            raise HTTPException(413, f"The upload exceeds the limit of {limit / MEGABYTE:g} MB.")

    async def _read_body(self, request: Request, reservations: ExitStack) -> AsyncGenerator[bytes, None]:
        limits, chunks, byte_count = self._limits, request.stream(), 0
        deadline = asyncio.get_running_loop().time() + limits.upload_seconds
        self._check_size(int(request.headers.get("content-length", 0)))
        while True:
            try:
                async with asyncio.timeout_at(deadline), asyncio.timeout(limits.idle_seconds):
                    chunk = await anext(chunks, None)
            except (TimeoutError, ClientDisconnect) as error:
                timeouts = f"{limits.idle_seconds:g} s idle and {limits.upload_seconds:g} s in total"
                detail = f"The upload timed out. The limits are {timeouts}."
                raise HTTPException(408, detail, {"Connection": "close"}) from error
            if chunk is None:
                return
            self._check_size(byte_count := byte_count + len(chunk))
            reservations.enter_context(self._quota.reserve_capacity(len(chunk)))
            yield chunk

    async def _parse_body(
        self, request: Request, reservations: ExitStack
    ) -> tuple[bytes, str, dict[str, str]]:
        """Return the file's contents and name, and the form fields."""
        body = self._read_body(request, reservations)
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            return b"".join([chunk async for chunk in body]), DEFAULT_FILE_NAME, {}
        parser = MultiPartParser(request.headers, body, max_files=1, max_fields=len(FORM_FIELDS))
        parser.spool_max_size = self._limits.upload_bytes  # by default, a file over 1 MB is written to disk
        try:
            form = await parser.parse()
        except MultiPartException as error:
            raise InputError(f"The form is invalid: {error.message}") from error
        files = [value for value in form.values() if not isinstance(value, str)]
        fields = {name: value for name, value in form.items() if isinstance(value, str)}
        if not files or set(fields) - set(FORM_FIELDS):
            raise InputError(f"The form must have one audio file. Optional fields: {', '.join(FORM_FIELDS)}.")
        with files[0].file as file:
            return file.read(), (files[0].filename or DEFAULT_FILE_NAME)[-MAX_FILE_NAME_LENGTH:], fields

    @asynccontextmanager
    async def read_job(self, request: Request, **query: object) -> AsyncIterator[Job]:
        """Yield the job for a raw or multipart request body. Non-empty form fields override `query`."""
        with ExitStack() as reservations:
            data, file_name, form = await self._parse_body(request, reservations)
            items = [*query.items(), *form.items()]
            fields = {name: str(value).strip() for name, value in items if value not in (None, "")}
            info = self._registry.get_info(fields.get("model", self._registry.default_name))
            text, channel = fields.get("text", ""), fields.get("audio_channel")
            if len(text) > (limit := self._limits.transcript_characters):
                raise HTTPException(413, f"text has {len(text):,} characters, and the limit is {limit:,}.")
            if info.requires_transcript and not text:
                raise InputError(f"{info.name} requires a transcript.")
            if channel and not re.fullmatch(r"[0-9]{1,3}", channel):
                raise InputError(f"audio_channel must be an integer from 1, got {channel[:20]!r}.")
            audio_channel = int(channel) if channel else None
            yield Job(data, file_name, info.name, text or None, audio_channel, self._limits.audio_seconds)
