"""The routes of the web page, which are not part of the public API."""

import json
from dataclasses import asdict
from pathlib import Path
from string import Template

import numpy as np
from fastapi import APIRouter
from fastapi.responses import HTMLResponse, Response

from artzoo.core.constants import CHANNELS, FRAME_RATE
from artzoo.server.limits import Limits
from artzoo.server.registry import DEFAULT_STREAMING_MODEL, ModelRegistry
from artzoo.trajectory.base import Trajectory
from artzoo.viz import style
from artzoo.viz.mouth_encoding import encode_mouth, format_sensor_legend

STATIC_DIRECTORY = Path(__file__).with_name("static")
VIZ_DIRECTORY = Path(style.__file__).parent
# Explicit, since `mimetypes` reads the Windows registry, where .js may be text/plain.
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
CONTENT_SECURITY_POLICY = "default-src 'self'; media-src blob:; base-uri 'none'; form-action 'none'"
MAX_LIVE_LATENCY = 0.1  # seconds; the page draws one frame per chunk


def _render_page(registry: ModelRegistry, limits: Limits) -> str:
    candidates = [
        registry.get_info(registry.default_streaming_name),
        registry.get_info(DEFAULT_STREAMING_MODEL),
    ]
    live_model = next((info for info in candidates if (info.latency or 1) <= MAX_LIVE_LATENCY), candidates[0])
    config = {
        "models": [asdict(info) for info in registry.infos.values()],
        "defaultModel": registry.default_name,
        "liveModel": live_model.name,
        "limits": asdict(limits),
        "rate": FRAME_RATE,
        "sensors": [{"name": name, "colour": colour} for name, colour in style.SENSOR_COLOURS.items()],
        "restingMouth": encode_mouth(Trajectory(np.zeros((1, len(CHANNELS)), np.float32))),
    }
    template = Template((STATIC_DIRECTORY / "index.html").read_text("utf-8"))
    return template.substitute(
        config=json.dumps(config).replace("<", "\\u003c"),
        legend=format_sensor_legend(),
        playback_controls=(VIZ_DIRECTORY / "playback.html").read_text("utf-8"),
    )


def build_page_router(registry: ModelRegistry, limits: Limits) -> APIRouter:
    """Return the routes of the page and its assets, which include the drawing code of `artzoo animate`."""
    router, page = APIRouter(include_in_schema=False), _render_page(registry, limits)
    paths = [*STATIC_DIRECTORY.iterdir(), *VIZ_DIRECTORY.glob("*.js")]
    assets = {path.name: path for path in paths if path.suffix in MEDIA_TYPES}

    @router.get("/")
    async def get_page() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": CONTENT_SECURITY_POLICY})

    @router.get("/static/{name}")
    async def get_asset(name: str) -> Response:
        if name not in assets:
            return Response(status_code=404)
        return Response(assets[name].read_bytes(), media_type=MEDIA_TYPES[assets[name].suffix])

    return router
