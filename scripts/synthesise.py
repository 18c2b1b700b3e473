"""Synthesise the demo clip and the tests' minimal pairs with the Piper voice trained on LJ Speech (public domain).

Piper is GPL, so it is not a dependency of artzoo. Run this in a separate environment:

    pip install piper-tts soundfile huggingface_hub && python scripts/synthesise.py
"""

from pathlib import Path

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from piper_tts import PiperVoice

ROOT = Path(__file__).resolve().parents[1]
REVISION = "787e2bde51f316fdd6727dbe37b765f37c766413"
DEMO_TEXT = "Please put two big cookies on the table, and keep my tea warm."
WORDS = ("tea", "key", "sip", "ship", "pea", "two")
PAUSE_SECONDS = 0.25


def load_voice(name: str) -> PiperVoice:
    model = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    paths = (hf_hub_download("rhasspy/piper-voices", f, revision=REVISION) for f in (model, f"{model}.json"))
    return PiperVoice.load(*paths)


def synthesise_to_file(voice: PiperVoice, text: str, path: Path) -> None:
    sample_rate = voice.config.sample_rate
    speech = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])
    soundfile.write(path, 0.7 * np.pad(speech, round(PAUSE_SECONDS * sample_rate)), sample_rate)


if __name__ == "__main__":
    voice = load_voice("ljspeech")
    synthesise_to_file(voice, DEMO_TEXT, ROOT / "artzoo/assets/demo.flac")
    (ROOT / "artzoo/assets/demo.txt").write_text(DEMO_TEXT + "\n")
    for word in WORDS:
        synthesise_to_file(voice, f"Now say {word} again.", ROOT / f"tests/support/words/{word}.ogg")
