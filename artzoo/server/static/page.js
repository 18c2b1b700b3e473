// The page's state: idle, capturing from the microphone, or showing a recording.
import { ConnectionError, openStream, requestPlayback } from "./client.js";
import { config, elements, showRecording, showStream } from "./display.js";
import { encodeWav, openMicrophone } from "./microphone.js";

const { apply, audio, channel, download, error, file, live, model } = elements;
const { open, options, play, record, retry, status, transcript } = elements;
const { limits } = config;
const IDLE_STATUS = "Start live and speak, record yourself, or drop an audio file anywhere on this page.";

let capture = null; // { button, microphone, stream, blocks }
let isOpeningMicrophone = false;
let recording = null; // { file, result, text }; the last two are absent until a prediction succeeds
let pendingRequest = null;

// User input only ever reaches the document through textContent.
function setStatus(text, errorText = "", retryAction = null) {
  status.textContent = text;
  error.textContent = errorText;
  Object.assign(retry, { hidden: !retryAction, onclick: retryAction });
}

const showError = (cause, retryAction) => setStatus("", cause.message, cause instanceof ConnectionError && retryAction);

function setRecording(newFile) {
  pendingRequest?.abort();
  if (recording?.text === transcript.value) transcript.value = ""; // it belongs to the previous recording
  channel.value = "";
  elements["channel-label"].hidden = true;
  recording = newFile && { file: newFile };
  apply.disabled = !recording;
}

async function runPrediction() {
  if (!recording) return;
  pendingRequest?.abort();
  const { signal } = (pendingRequest = new AbortController());
  const { name } = recording.file;
  const fields = { file: recording.file, model: model.value, text: transcript.value, audio_channel: channel.value };
  setStatus(`Analysing ${name}…`);
  try {
    const result = await requestPlayback(fields, signal);
    if (signal.aborted) return;
    const isFirstResult = !recording.result;
    Object.assign(recording, { result, text: fields.text });
    showRecording(result, isFirstResult ? 0 : audio.currentTime);
    setStatus(`${name}: ${result.duration.toFixed(2)} s, estimated by ${result.model}.`, result.warning ?? "");
    if (isFirstResult && document.activeElement !== transcript) play.focus({ preventScroll: true });
  } catch (cause) {
    if (signal.aborted) return;
    showError(cause, runPrediction);
    if (cause.message.includes("audio_channel")) elements["channel-label"].hidden = false;
    if (recording.result) status.textContent = `Still showing ${recording.result.model}.`;
  }
}

async function openFile(newFile) {
  stopCapture();
  setRecording(null);
  showStream();
  if (newFile.size > limits.upload_bytes) {
    return setStatus("", `${newFile.name}: the size exceeds the limit of ${limits.upload_bytes / 2 ** 20} MB.`);
  }
  try {
    await newFile.slice(0, 1).arrayBuffer(); // otherwise, a directory fails like a lost connection
  } catch {
    return setStatus("", `${newFile.name} could not be read. Choose an audio file.`);
  }
  setRecording(newFile);
  await runPrediction();
}

function updateCaptureButtons() {
  for (const [button, label] of [[live, "Start live"], [record, "Record"]]) {
    button.textContent = capture?.button === button ? "Stop" : label;
    button.classList.toggle("active", capture?.button === button);
    button.disabled = Boolean(capture) && capture.button !== button;
  }
}

/** Release the microphone and the stream. Returns the recorded file, if any. */
function stopCapture() {
  if (!capture) return null;
  const { microphone, stream, blocks } = capture;
  microphone.close();
  stream?.close();
  capture = null;
  updateCaptureButtons();
  return blocks.length ? encodeWav(blocks, microphone.sampleRate, "recording.wav") : null;
}

function finishCapture(cause) {
  const { button } = capture;
  const recordedFile = stopCapture();
  if (recordedFile) openFile(recordedFile);
  else if (cause) showError(cause, () => toggleCapture(button));
  else setStatus(IDLE_STATUS);
}

function handleStreamError(cause) {
  if (capture.button === live) return finishCapture(cause);
  capture.stream.close();
  capture.stream = null;
  setStatus("Still recording.", cause.message);
}

async function toggleCapture(button) {
  if (capture) return finishCapture();
  if (isOpeningMicrophone) return;
  setStatus("Waiting for the microphone. Allow access if the browser asks.");
  let microphone;
  try {
    isOpeningMicrophone = true;
    microphone = await openMicrophone();
  } catch (cause) {
    return showError(cause, () => toggleCapture(button));
  } finally {
    isOpeningMicrophone = false;
  }
  setRecording(null);
  const { sampleRate } = microphone;
  const stream = openStream(config.liveModel, sampleRate, showStream(), handleStreamError);
  const blocks = [];
  const maxSamples = Math.min(limits.audio_seconds * sampleRate, limits.upload_bytes / 2 - 1024);
  capture = { button, microphone, stream, blocks };
  microphone.ondisconnect = () => finishCapture(new Error("The microphone was disconnected."));
  microphone.onblock = (block) => {
    if (button === record && (blocks.push(block) + 1) * block.length > maxSamples) finishCapture();
    else capture.stream?.send(block);
  };
  updateCaptureButtons();
  button.focus({ preventScroll: true });
  const maxSeconds = Math.floor(maxSamples / sampleRate);
  setStatus(button === live ? `Live, estimated by ${config.liveModel}.` : `Recording, for up to ${maxSeconds} s.`);
}

function downloadCsv() {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([recording.result.csv], { type: "text/csv" }));
  link.download = `${recording.file.name.replace(/\.\w+$/, "")}.csv`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function handleDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  elements["drop-overlay"].hidden = event.type !== "dragover";
  if (event.type === "drop" && event.dataTransfer.files.length) openFile(event.dataTransfer.files[0]);
}

for (const { name, description } of config.models) model.add(new Option(`${name}: ${description}`, name));
model.value = config.defaultModel;
live.onclick = () => toggleCapture(live);
record.onclick = () => toggleCapture(record);
open.onclick = () => file.click();
file.onchange = () => {
  if (file.files.length) openFile(file.files[0]);
  file.value = ""; // so that choosing the same file again fires a change event
};
model.onchange = channel.onchange = runPrediction;
options.onsubmit = (event) => {
  event.preventDefault();
  runPrediction();
};
download.onclick = downloadCsv;
window.ondragover = window.ondragleave = window.ondrop = handleDrag;
showStream();
setStatus(IDLE_STATUS);
