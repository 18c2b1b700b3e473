import { load, SAMPLE_RATE } from "./model.js";

const MAX_SECONDS = 600; // the whole recording is held in memory
const PIXELS_PER_MM = 7;
const [modelInput, audioInput, status, result, download, canvas, player] = [
  "#model", "#recording", "#status", "#result", "#download", "canvas", "audio",
].map((selector) => document.querySelector(selector));
let currentResult = null;

async function decodeAudio(bytes) {
  const audio = await new OfflineAudioContext(1, 1, SAMPLE_RATE).decodeAudioData(bytes);
  if (audio.duration > MAX_SECONDS) throw new Error(`the maximum duration is ${MAX_SECONDS} s`);
  // Use the loudest channel: an average would cancel the speech if one channel is inverted.
  const channels = Array.from({ length: audio.numberOfChannels }, (_, index) => audio.getChannelData(index));
  const energies = channels.map((samples) => samples.reduce((sum, sample) => sum + sample ** 2, 0));
  return channels[energies.indexOf(Math.max(...energies))];
}

async function readFile(file, read) {
  try {
    return await read(await file.arrayBuffer());
  } catch (error) {
    throw new Error(`Could not use ${file.name}: ${error.message ?? error}`);
  }
}

function formatCsv({ channels, rate }, frames) {
  const rows = frames.map((frame, index) => [(index / rate).toFixed(2), ...Array.from(frame, (z) => z.toFixed(5))]);
  return new Blob([["time", ...channels], ...rows].map((row) => `${row}\n`), { type: "text/csv" });
}

function setObjectUrl(element, property, blob) {
  URL.revokeObjectURL(element[property]);
  element[property] = URL.createObjectURL(blob);
}

async function runModel() {
  const [modelFile, audioFile] = [modelInput.files[0], audioInput.files[0]];
  player.pause();
  result.hidden = true;
  status.textContent = modelFile && audioFile ? "Estimating…" : "Choose a model and a recording.";
  if (!modelFile || !audioFile) return;
  modelInput.disabled = audioInput.disabled = true;
  let model;
  try {
    const samples = await readFile(audioFile, decodeAudio);
    model = await readFile(modelFile, (bytes) => load(new Uint8Array(bytes)));
    const frames = await model.predict(samples);
    currentResult = { model, frames };
    setObjectUrl(player, "src", audioFile);
    setObjectUrl(download, "href", formatCsv(model, frames));
    download.download = `${audioFile.name.replace(/\.\w+$/, "")}.csv`;
    result.hidden = false;
    status.textContent = `${frames.length} frames estimated by ${model.name}. Anatomy: ${model.anatomy}.`;
  } catch (error) {
    status.textContent = error.message;
  } finally {
    await model?.release();
    modelInput.disabled = audioInput.disabled = false;
  }
}

function drawFrame({ model: { channels, rate, mean, sd }, frames }) {
  const frame = frames[Math.min(Math.round(player.currentTime * rate), frames.length - 1)];
  const context = canvas.getContext("2d");
  // The origin is speaker-specific, so centre the view on the mean sensor position.
  const toPixelOffset = (index) => {
    const means = mean.filter((_, otherIndex) => otherIndex % 2 === index % 2);
    return (frame[index] * sd[index] + mean[index] - means.reduce((a, b) => a + b) / means.length) * PIXELS_PER_MM;
  };
  context.reset();
  context.font = "16px system-ui";
  for (let index = 0; index < channels.length; index += 2) {
    const [x, y] = [canvas.width / 2 + toPixelOffset(index), canvas.height / 2 - toPixelOffset(index + 1)];
    context.beginPath();
    context.arc(x, y, 7, 0, 2 * Math.PI);
    context.fill();
    context.fillText(channels[index].slice(0, -1), x + 12, y + 5);
  }
}

function runRenderLoop() {
  if (currentResult) drawFrame(currentResult);
  requestAnimationFrame(runRenderLoop);
}

modelInput.onchange = audioInput.onchange = runModel;
runModel();
runRenderLoop();
