// Draws the output of artzoo.viz.mouth_encoding.encode_mouth. All geometry is computed in Python.

export function decodeBase64(text) {
  const binary = atob(text); // Uint8Array.from would build a list of all characters
  return new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
}

/** Return the encoded mouth with its coordinates decoded, for drawMouth. */
export function decodeMouth(encoded) {
  const decodePart = (part) => ({ ...part, coordinates: new Int16Array(decodeBase64(part.coordinates).buffer) });
  return { ...encoded, shapes: encoded.shapes.map(decodePart), sensors: decodePart(encoded.sensors) };
}

/** Clear the canvas, match its resolution to its CSS size, and return its context. */
export function resetCanvas(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  return canvas.getContext("2d");
}

// The frame index is clamped, so a static shape needs only one frame.
function getPoints(mouth, { coordinates, pointCount }, frameIndex) {
  const frame = Math.max(0, Math.min(frameIndex, coordinates.length / pointCount / 2 - 1));
  return Array.from({ length: pointCount }, (_, point) => {
    const offset = 2 * (frame * pointCount + point);
    return [coordinates[offset] / mouth.unitsPerMm, coordinates[offset + 1] / mouth.unitsPerMm];
  });
}

function traceOutline(context, corners) {
  const getMidpoint = (index) => corners.at(index - 1).map((value, axis) => (value + corners[index][axis]) / 2);
  context.beginPath();
  context.moveTo(...getMidpoint(0));
  corners.forEach((corner, index) => context.quadraticCurveTo(...corner, ...getMidpoint((index + 1) % corners.length)));
}

/** Draw one frame of a decoded mouth. CSS sets the canvas's width, and this function its aspect ratio. */
export function drawMouth(canvas, mouth, frameIndex) {
  const { view, style } = mouth;
  canvas.style.aspectRatio = (view.right - view.left) / (view.top - view.bottom);
  const context = resetCanvas(canvas);
  const scale = canvas.width / (view.right - view.left);
  context.setTransform(scale, 0, 0, -scale, -view.left * scale, view.top * scale);
  Object.assign(context, { lineWidth: style.lineWidth, lineJoin: "round", strokeStyle: style.colour });
  for (const shape of mouth.shapes) {
    traceOutline(context, getPoints(mouth, shape, frameIndex));
    context.fillStyle = shape.fill ?? "transparent";
    context.fill();
    if (shape.outlined) context.stroke();
  }
  context.strokeStyle = style.background;
  getPoints(mouth, mouth.sensors, frameIndex).forEach((point, index) => {  // a missing sensor is outside the view
    context.beginPath();
    context.arc(...point, mouth.sensors.radius - style.lineWidth / 2, 0, 2 * Math.PI);
    context.fillStyle = mouth.sensors.colours[index];
    context.fill();
    context.stroke();
  });
}

/** Draw shapes of another decoded mouth as dashed outlines, each in front of its minimum x. Call after drawMouth. */
export function drawOverlay(canvas, mouth, frameIndex, minXByShape, colour) {
  const context = canvas.getContext("2d");
  Object.assign(context, { lineWidth: 1.3 * mouth.style.lineWidth, strokeStyle: colour });
  context.setLineDash([2, 1.2]);
  const { right, bottom, top } = mouth.view;
  for (const shape of mouth.shapes.filter(({ name }) => name in minXByShape)) {
    context.save();
    context.beginPath();
    context.rect(minXByShape[shape.name], bottom, right - minXByShape[shape.name], top - bottom);
    context.clip();
    traceOutline(context, getPoints(mouth, shape, frameIndex));
    context.stroke();
    context.restore();
  }
}
