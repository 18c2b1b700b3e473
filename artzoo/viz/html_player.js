// The page inlines mouth_canvas.js and playback.js before this script.
const [mouthCanvas, timeline, phone, word, play, scrub, clock, speed, loop, audio, spectrogram, dataElement] = [
  "mouth", "timeline", "phone", "word", "play", "scrub", "clock", "speed", "loop", "audio", "spectrogram", "data",
].map((id) => document.getElementById(id));
const data = JSON.parse(dataElement.textContent);
const mouth = decodeMouth(data.mouth);
const PAGE_SECONDS = Math.min(data.duration, 5);
const [SPECTROGRAM_HEIGHT, TIER_HEIGHT, CURVE_HEIGHT] = [98, 20, 44];
const CURVE_RANGE_Z = 6;
const { overlay } = data;
const overlayMouth = overlay && decodeMouth(overlay.mouth);
const tiers = [data.words, data.phones].filter((tier) => tier.length);
const curves = overlay?.curves ?? [];
const curvesTop = SPECTROGRAM_HEIGHT + tiers.length * TIER_HEIGHT;
timeline.style.height = `${curvesTop + curves.length * CURVE_HEIGHT}px`;

// Long recordings are paginated, which is more legible than continuous scrolling.
const getPageStart = (time) => Math.min(time - (time % PAGE_SECONDS), data.duration - PAGE_SECONDS);
let dragPageStart = null;

function drawCurve(context, { name, colour, series }, centre, timeToX) {
  context.fillText(name, 14, centre - CURVE_HEIGHT / 4);
  series.forEach((values, seriesIndex) => {
    context.beginPath();
    values.forEach((z, frame) => context.lineTo(timeToX(frame / data.rate), centre - (z / CURVE_RANGE_Z) * CURVE_HEIGHT));
    Object.assign(context, { lineWidth: seriesIndex ? 1 : 1.8, strokeStyle: seriesIndex ? overlay.colour : colour });
    context.setLineDash(seriesIndex ? [4, 2] : []);
    context.stroke();
  });
}

function drawTimeline(time) {
  const context = resetCanvas(timeline);
  const { clientWidth: width, clientHeight: height } = timeline;
  const pageStart = dragPageStart ?? getPageStart(time);
  const timeToX = (seconds) => ((seconds - pageStart) / PAGE_SECONDS) * width;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.drawImage(spectrogram, timeToX(0), 0, timeToX(data.duration) - timeToX(0), SPECTROGRAM_HEIGHT);
  Object.assign(context, { font: "11px system-ui, sans-serif", textAlign: "center", fillStyle: mouth.style.colour });
  tiers.forEach((tier, index) => {
    const top = SPECTROGRAM_HEIGHT + index * TIER_HEIGHT;
    for (const [start, end, name] of tier) {
      const [left, right] = [timeToX(start - data.start), timeToX(end - data.start)];
      if (right < 0 || left > width) continue;
      for (const edge of [left, right]) context.fillRect(edge, top, 0.5, 5);
      context.fillText(name, (left + right) / 2, top + TIER_HEIGHT - 5, right - left);
    }
  });
  curves.forEach((curve, index) => drawCurve(context, curve, curvesTop + (index + 0.5) * CURVE_HEIGHT, timeToX));
  context.fillStyle = mouth.sensors.colours[3];
  context.fillRect(timeToX(time) - 1, 0, 2, height);
}

function drawFrame(time) {
  const now = data.start + time;
  const frameIndex = Math.round(time * data.rate);
  const findLabel = (tier) => tier.find(([start, end]) => start <= now && now < end)?.[2] ?? "";
  drawMouth(mouthCanvas, mouth, frameIndex);
  if (overlay) drawOverlay(mouthCanvas, overlayMouth, frameIndex, overlay.minXByShape, overlay.colour);
  drawTimeline(time);
  clock.textContent = `${now.toFixed(2)} s`;
  phone.textContent = findLabel(data.phones);
  word.textContent = findLabel(data.words);
}

await spectrogram.decode();
const seekTo = attachPlayback({ audio, play, scrub, speed, loop }, data.duration, data.rate, drawFrame);
timeline.onpointerdown = (event) => {
  dragPageStart = getPageStart(audio.currentTime);
  timeline.setPointerCapture(event.pointerId);
  timeline.onpointermove(event);
};
timeline.onpointermove = (event) => {
  if (dragPageStart !== null) seekTo(dragPageStart + (event.offsetX / timeline.clientWidth) * PAGE_SECONDS);
};
timeline.onlostpointercapture = () => (dragPageStart = null);
