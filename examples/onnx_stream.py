"""Stream a WAV file through an exported model, with only onnxruntime and numpy.

artzoo export -m live-aai -o live-aai.onnx
python examples/onnx_stream.py live-aai.onnx speech.wav > speech.csv
"""

import json
import math
import sys
import wave

import numpy as np
import onnxruntime

model_path, wav_path = sys.argv[1:]
with wave.open(wav_path) as wav:
    if (wav.getframerate(), wav.getnchannels(), wav.getsampwidth()) != (16_000, 1, 2):
        sys.exit(f"{wav_path}: this example requires 16 kHz, mono, 16-bit audio.")
    audio = np.frombuffer(wav.readframes(wav.getnframes()), "<i2").astype(np.float32) / 2**15

session = onnxruntime.InferenceSession(model_path)
metadata = session.get_modelmeta().custom_metadata_map
shapes = {port.name: port.shape for port in session.get_inputs()}
if "state" not in shapes:
    sys.exit(
        f"{model_path} is not a streaming model. Pass the whole waveform: session.run(None, {{'audio': audio[None]}})"
    )

state = np.zeros(shapes["state"], np.float32)
block_size, frame_count = shapes["audio"][1], math.ceil(len(audio) / 160)
frame_index = -int(metadata["delay_frames"])
print("time", *json.loads(metadata["channels"]), sep=",")
while frame_index < frame_count:
    samples, audio = audio[:block_size], audio[block_size:]
    samples = np.pad(samples, (0, block_size - len(samples)))  # zero padding flushes the last frames
    frames, state = session.run(["frames", "next_state"], {"audio": samples[None], "state": state})
    for values in frames[0]:
        if 0 <= frame_index < frame_count:
            print(
                f"{frame_index / int(metadata['rate']):.2f}", *(f"{value:.5f}" for value in values), sep=","
            )
        frame_index += 1
