"""Latency and memory of `artzoo serve` on loopback, for one and for ten live streams. Prints a Markdown table.

Each client sends the demo clip in a loop, in real time, as 10 ms blocks at 48 kHz. A frame's excess latency is its
arrival time minus its timestamp minus `model.latency`, so it includes the wait for the end of a block.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import time
from array import array
from pathlib import Path

import numpy as np
import psutil
from scipy.signal import resample_poly
from timing import print_table
from websockets.asyncio.client import connect

import artzoo
from artzoo.audio import read_audio

SAMPLE_RATE = 48_000
BLOCK_SECONDS = 0.01
TARGET_SECONDS = 0.02
WARM_UP_SECONDS = 5
SINGLE_STREAM_SECONDS = 60


def load_blocks():
    samples = resample_poly(read_audio(Path(artzoo.__file__).parent / "assets" / "demo.flac"), 3, 1)
    size = round(BLOCK_SECONDS * SAMPLE_RATE)
    return [
        block.tobytes() for block in samples[: len(samples) // size * size].astype("<f4").reshape(-1, size)
    ]


async def run_client(url, blocks, seconds, offset_seconds):
    """Return each frame's arrival time minus its timestamp, in seconds."""
    block_count, delays = round(seconds / BLOCK_SECONDS), array("d")
    async with connect(url, proxy=None, ping_interval=None) as websocket:
        start = time.perf_counter() + 0.5 + offset_seconds  # the capture time of sample 0

        async def send_blocks():
            for index in range(block_count):
                await asyncio.sleep(start + (index + 1) * BLOCK_SECONDS - time.perf_counter())
                await websocket.send(blocks[index % len(blocks)])
            await websocket.send("flush")

        sender = asyncio.create_task(send_blocks())
        async for message in websocket:
            elapsed = time.perf_counter() - start
            delays.extend(elapsed - timestamp for timestamp in json.loads(message)["times"])
        await sender
    if len(delays) != block_count:
        raise RuntimeError(f"Received {len(delays)} of {block_count} frames.")
    return delays


async def measure_streams(url, server, latency, stream_count, seconds):
    blocks, memory = load_blocks(), []

    async def sample_memory():
        for _ in range(2):  # after a tenth and after nine tenths of the run
            await asyncio.sleep(seconds * (0.8 if memory else 0.1))
            memory.append(server.memory_info().rss / 1e6)

    cpu_seconds = sum(server.cpu_times()[:2])
    offsets = np.arange(stream_count) * BLOCK_SECONDS / stream_count
    *delays, _ = await asyncio.gather(
        *(run_client(url, blocks, seconds, offset) for offset in offsets), sample_memory()
    )
    excess = np.array(delays) - latency
    return [
        str(stream_count),
        f"{seconds:g} s",
        f"{np.mean(excess <= TARGET_SECONDS):.2%}",
        *(f"{1000 * value:.1f} ms" for value in np.percentile(excess, [50, 95, 100])),
        f"{(sum(server.cpu_times()[:2]) - cpu_seconds) / seconds:.0%}",
        "{:.1f} to {:.1f} MB".format(*memory),
    ]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--minutes", type=float, default=10, help="of the ten streams (default: %(default)s)")
    parser.add_argument("-m", "--model", default="live-aai", help="a streaming model (default: %(default)s)")
    args = parser.parse_args()
    latency, seconds = artzoo.load(args.model).latency, 60 * args.minutes
    command = [sys.executable, "-m", "artzoo", "serve", "--port", "0", "-m", args.model]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://(\S+)/", server.stdout.readline())[1]
            url = f"ws://{address}/v1/stream?sample_rate={SAMPLE_RATE}"
            runs = [(1, WARM_UP_SECONDS), (1, min(seconds, SINGLE_STREAM_SECONDS)), (10, seconds)]
            rows = [asyncio.run(measure_streams(url, server, latency, *run)) for run in runs]
        finally:
            server.terminate()
    headings = ["Streams", "Duration", "Frames within 20 ms", "Median", "95th percentile", "Maximum"]
    print_table([*headings, "Server CPU, of one core", "Server memory"], rows[1:])


if __name__ == "__main__":
    main()
