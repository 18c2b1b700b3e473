// Draws one row per sensor over a window of time.
import { resetCanvas } from "./mouth_canvas.js";

export const MAX_WINDOW_SECONDS = 5;
const PIXELS_PER_SECOND = 150; // enough for phone labels
const [LEFT_MARGIN, AXIS_HEIGHT, TIER_HEIGHT] = [52, 18, 20]; // CSS pixels
const [ROW_HALF_RANGE, BAND_HALF_RANGE] = [2.6, 2]; // z units
const [TEXT_COLOUR, MUTED_COLOUR, BAND_COLOUR] = ["#33272a", "#6a6062", "#f8f5f2"];

/** Return the duration that fits the canvas, in seconds. */
export const getWindowSeconds = (canvas) => Math.min(canvas.clientWidth / PIXELS_PER_SECOND, MAX_WINDOW_SECONDS);

/** Convert a horizontal offset in the canvas to seconds. */
export const getTimeAt = (canvas, { start, duration }, offsetX) =>
  start + ((offsetX - LEFT_MARGIN) / (canvas.clientWidth - LEFT_MARGIN)) * duration;

function drawPhones(context, phones, toX, width) {
  for (const [start, end, name] of phones) {
    const [left, right] = [toX(start), toX(end)];
    if (right < LEFT_MARGIN || left > width) continue;
    context.fillStyle = "#efe6e0";
    context.fillRect(left + 0.5, 0, right - left - 1, TIER_HEIGHT - 3);
    context.fillStyle = TEXT_COLOUR;
    if (context.measureText(name).width < 1.5 * (right - left)) {
      context.fillText(name, (left + right) / 2, TIER_HEIGHT / 2 - 1, right - left - 1);
    }
  }
}

/**
 * Draw `values`, rows of 12 channels of which the first is frame `firstFrame`, from `start` for `duration` seconds.
 * `phones` are [start, end, name], and `cursor` is the playback position in seconds.
 */
export function drawCurves(canvas, { sensors, rate }, { values, firstFrame = 0, start, duration, phones = [], cursor }) {
  const context = resetCanvas(canvas);
  const { clientWidth: width, clientHeight: height } = canvas;
  const top = phones.length ? TIER_HEIGHT : 0;
  const rowHeight = (height - top - AXIS_HEIGHT) / sensors.length;
  const pixelsPerZ = rowHeight / 2 / ROW_HALF_RANGE;
  const toX = (time) => LEFT_MARGIN + ((time - start) / duration) * (width - LEFT_MARGIN);
  const getCentre = (row) => top + (row + 0.5) * rowHeight;
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font: "12px system-ui, sans-serif", textBaseline: "middle", lineJoin: "round" });

  sensors.forEach(({ name, colour }, row) => {
    const halfHeight = BAND_HALF_RANGE * pixelsPerZ;
    context.fillStyle = BAND_COLOUR;
    context.fillRect(LEFT_MARGIN, getCentre(row) - halfHeight, width, 2 * halfHeight);
    context.fillStyle = colour;
    context.beginPath();
    context.arc(5, getCentre(row), 5, 0, 2 * Math.PI);
    context.fill();
    context.fillStyle = TEXT_COLOUR;
    context.fillText(name, 16, getCentre(row));
  });
  context.fillStyle = MUTED_COLOUR;
  for (let second = Math.ceil(start); toX(second) < width - 24; second++) {
    context.fillRect(toX(second), height - AXIS_HEIGHT, 1, 12);
    context.fillText(`${second} s`, toX(second) + 4, height - AXIS_HEIGHT / 2);
  }

  context.beginPath();
  context.rect(LEFT_MARGIN, 0, width, height);
  context.clip();
  const offset = Math.max(0, Math.floor(start * rate) - firstFrame);
  const visibleFrames = values.slice(offset, offset + Math.ceil(duration * rate) + 2);
  for (let channel = 0; channel < 2 * sensors.length; channel++) {
    if (visibleFrames[0]?.[channel] === null) continue; // the model was not trained on it
    const [row, isHeight] = [channel >> 1, channel % 2 === 1];
    context.beginPath();
    visibleFrames.forEach((frame, index) =>
      context.lineTo(toX((firstFrame + offset + index) / rate), getCentre(row) - frame[channel] * pixelsPerZ),
    );
    context.strokeStyle = sensors[row].colour;
    Object.assign(context, isHeight ? { lineWidth: 2.2, globalAlpha: 1 } : { lineWidth: 1, globalAlpha: 0.65 });
    context.stroke();
  }
  Object.assign(context, { font: "11px system-ui, sans-serif", textAlign: "center" });
  drawPhones(context, phones, toX, width);
  context.fillStyle = TEXT_COLOUR;
  if (cursor !== undefined) context.fillRect(toX(cursor) - 0.75, top, 1.5, height - top - AXIS_HEIGHT);
}
