// Microphone capture, and WAV encoding of a recording.
import { ConnectionError } from "./client.js";

const ERROR_MESSAGES = {
  NotAllowedError: "Microphone access was denied. Allow it in the site settings beside the address bar, or open a file.",
  NotFoundError: "No microphone was found. Connect one, or open a file.",
  NotReadableError: "The microphone could not be opened. Another application may be using it.",
};
// Voice processing distorts the spectrum that the models analyse.
const CONSTRAINTS = { audio: { echoCancellation: false, noiseSuppression: false, autoGainControl: false } };

/** Start capturing. Set `onblock(samples)` and `ondisconnect()` on the result, and call its `close()`. */
export async function openMicrophone() {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers allow the microphone only on localhost or over HTTPS. You can still open a file.");
  }
  const context = new AudioContext({ latencyHint: "interactive" }); // created during the click, for autoplay policies
  let tracks = [];
  const microphone = {
    sampleRate: context.sampleRate,
    close() {
      microphone.onblock = null;
      tracks.forEach((track) => track.stop());
      context.close();
    },
  };
  try {
    const media = await navigator.mediaDevices.getUserMedia(CONSTRAINTS);
    tracks = media.getTracks();
    await context.audioWorklet.addModule(new URL("capture-processor.js", import.meta.url));
    const options = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
    const node = new AudioWorkletNode(context, "capture", options);
    node.port.onmessage = ({ data }) => microphone.onblock?.(data);
    tracks[0].onended = () => microphone.ondisconnect?.();
    context.createMediaStreamSource(media).connect(node);
    return microphone;
  } catch (error) {
    microphone.close();
    // Loading the worklet is the only request to the server.
    if (tracks.length && error.name === "AbortError") throw new ConnectionError();
    throw new Error(ERROR_MESSAGES[error.name] ?? `The microphone could not be started: ${error.message}`);
  }
}

/** Return mono blocks of float samples as a 16-bit WAV file. */
export function encodeWav(blocks, sampleRate, name) {
  const toInt16 = (sample) => Math.round(32767 * Math.max(-1, Math.min(1, sample)));
  const data = new Blob(blocks.map((block) => Int16Array.from(block, toInt16)));
  const [uint16, uint32] = [(...values) => new Uint16Array(values), (...values) => new Uint32Array(values)];
  const format = [uint32(16), uint16(1, 1), uint32(sampleRate, 2 * sampleRate), uint16(2, 16)];
  return new File(["RIFF", uint32(36 + data.size), "WAVEfmt ", ...format, "data", uint32(data.size), data], name);
}
