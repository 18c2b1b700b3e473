// Requests to the server.

const MAX_BACKLOG_SECONDS = 5; // of audio without a response

export class ConnectionError extends Error {
  constructor() {
    super("The connection to the server was lost. Check that artzoo serve is still running, then retry.");
  }
}

/** Upload an audio file, and return the prediction with its outlines, phones, CSV and decoded audio. */
export async function requestPlayback(fields, signal) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  let response, result;
  try {
    response = await fetch("playback", { method: "POST", body, signal });
    result = await response.json();
  } catch {
    if (!response || response.ok) throw new ConnectionError();
  }
  if (!response.ok) throw new Error(result?.detail ?? `The server failed with status ${response.status}.`);
  return result;
}

/** Open /v1/stream. `onFrames` receives each message, and `onError` the cause if the stream fails. */
export function openStream(model, sampleRate, onFrames, onError) {
  const query = new URLSearchParams({ model, sample_rate: sampleRate, mouth: true });
  const socket = new WebSocket(new URL(`v1/stream?${query}`, location.href).href.replace(/^http/, "ws"));
  const pendingBlocks = [];
  let [sentSeconds, receivedSeconds] = [0, 0];
  socket.onclose = () => onError(new ConnectionError());
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.detail) return onError(new Error(message.detail));
    receivedSeconds = message.times.at(-1);
    onFrames(message);
  };
  return {
    send(block) {
      pendingBlocks.push(block);
      if (socket.readyState === WebSocket.OPEN) pendingBlocks.splice(0).forEach((item) => socket.send(item));
      // A dropped network closes the socket only after a long TCP timeout.
      sentSeconds += block.length / sampleRate;
      if (sentSeconds - receivedSeconds > MAX_BACKLOG_SECONDS) onError(new ConnectionError());
    },
    close() {
      socket.onclose = socket.onmessage = null;
      socket.close();
    },
  };
}
