// The mouth, curves and playback controls, for a live stream or a recording.
import { drawCurves, getTimeAt, getWindowSeconds, MAX_WINDOW_SECONDS } from "./curves.js";
import { decodeBase64, decodeMouth, drawMouth } from "./mouth_canvas.js";
import { attachPlayback } from "./playback.js";

export const config = JSON.parse(document.getElementById("config").textContent);
export const elements = Object.fromEntries([...document.querySelectorAll("[id]")].map((item) => [item.id, item]));
const { audio, clock, curves, mouth, phone, transport } = elements;

function detachRecording() {
  audio.pause();
  URL.revokeObjectURL(audio.src);
  audio.onplay = audio.onpause = audio.onseeked = window.onkeydown = null;
  curves.onpointerdown = curves.onpointermove = null;
  curves.classList.remove("seekable");
  transport.disabled = true;
  elements.play.textContent = "Play";
  elements.scrub.value = 0;
  phone.textContent = "";
}

let activeView = null; // a draw callback of a replaced view may still be scheduled

/** Show the resting mouth and empty curves. Returns a function that appends a stream message. */
export function showStream() {
  detachRecording();
  const view = (activeView = { values: [], firstFrame: 0 });
  let [encodedMouth, isDrawScheduled] = [config.restingMouth, false];
  function drawView() {
    isDrawScheduled = false;
    if (view !== activeView) return;
    drawMouth(mouth, decodeMouth(encodedMouth), 0);
    const [time, duration] = [(view.firstFrame + view.values.length) / config.rate, getWindowSeconds(curves)];
    drawCurves(curves, config, { ...view, start: Math.max(0, time - duration), duration });
    clock.textContent = `${time.toFixed(2)} s`;
  }
  window.onresize = drawView;
  drawView();
  return (message) => {
    view.values.push(...message.values);
    view.firstFrame += view.values.splice(0, view.values.length - MAX_WINDOW_SECONDS * config.rate).length;
    encodedMouth = message.mouth;
    if (!isDrawScheduled) requestAnimationFrame(drawView);
    isDrawScheduled = true;
  };
}

/** Show a result of requestPlayback, paused at `position` seconds. */
export function showRecording(result, position) {
  detachRecording();
  const { values, phones } = result;
  const view = (activeView = { values, phones });
  const decodedMouth = decodeMouth(result.mouth);
  let isDragging = false;
  function drawView(time) {
    if (view !== activeView) return;
    view.duration = Math.min(result.duration, getWindowSeconds(curves));
    if (!isDragging) view.start = Math.max(0, Math.min(time - view.duration / 2, result.duration - view.duration));
    drawMouth(mouth, decodedMouth, Math.round(time * config.rate));
    drawCurves(curves, config, { ...view, cursor: time });
    clock.textContent = `${time.toFixed(2)} s`;
    phone.textContent = phones.find(([start, end]) => start <= time && time < end)?.[2] ?? "";
  }
  audio.src = URL.createObjectURL(new Blob([decodeBase64(result.audio)], { type: "audio/wav" }));
  const seekTo = attachPlayback(elements, result.duration, config.rate, drawView);
  seekTo(position);
  transport.disabled = false;
  curves.classList.add("seekable");
  curves.onpointermove = (event) => isDragging && seekTo(getTimeAt(curves, view, event.offsetX));
  curves.onlostpointercapture = () => (isDragging = false);
  curves.onpointerdown = (event) => {
    isDragging = true;
    curves.setPointerCapture(event.pointerId);
    curves.onpointermove(event);
  };
}
