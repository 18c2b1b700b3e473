// Runs a file from `artzoo export`. Copy this module into an app; page.js only displays its result.
import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";

export const SAMPLE_RATE = 16000;

// onnxruntime-web does not expose a model's metadata, so read it from the protocol buffer.
function* readFields(bytes) {
  let offset = 0;
  const readVarint = () => {
    let value = 0;
    for (let scale = 1, hasMore = true; hasMore; scale *= 128) {
      hasMore = bytes[offset] > 127;
      value += (bytes[offset++] & 127) * scale;
    }
    return value;
  };
  while (offset < bytes.length) {
    const tag = readVarint();
    const size = readVarint(); // a length, or the value of a skipped varint field
    if (tag % 8 === 2) yield [tag >> 3, bytes.subarray(offset, (offset += size))];
  }
}

function readMetadata(bytes) {
  const METADATA_PROPS = 14;
  const decodeStrings = (entry) => [...readFields(entry)].map(([, text]) => new TextDecoder().decode(text));
  const entries = [...readFields(bytes)].filter(([field]) => field === METADATA_PROPS);
  return Object.fromEntries(entries.map(([, entry]) => decodeStrings(entry)));
}

const toTensor = (values) => new ort.Tensor("float32", values, [1, values.length]);

// Runs tasks one at a time, in call order: each step needs the previous state, and sessions are not re-entrant.
let lastTask = Promise.resolve();
function enqueueTask(task) {
  const result = lastTask.then(task);
  lastTask = result.catch(() => {});
  return result;
}

export async function load(bytes) {
  const session = await ort.InferenceSession.create(bytes);
  const metadata = readMetadata(bytes);
  if (!metadata.channels) throw new Error("it was not written by artzoo export");
  const sizes = Object.fromEntries(session.inputMetadata.map(({ name, shape }) => [name, shape[1]]));
  const [channels, rate, delay, mean, sd] = ["channels", "rate", "delay_frames", "mean_mm", "sd_mm"].map(
    (key) => JSON.parse(metadata[key]),
  );
  const untrained = JSON.parse(metadata.untrained ?? "[]"); // the graph's output is meaningless for these
  const maskUntrained = (value, index) => (untrained.includes(channels[index]) ? NaN : value);
  const toRows = ({ data, dims }) =>
    Array.from({ length: dims[1] }, (_, row) => data.slice(row * dims[2], (row + 1) * dims[2]).map(maskUntrained));

  /**
   * For live audio: returns `push(samples)`, which takes any number of 16 kHz samples and resolves to the
   * finalised frames. Calls may overlap. `push.flush()` ends the stream and resolves to the remaining frames.
   */
  function stream() {
    if (!sizes.state) throw new Error(`${metadata.model} cannot stream: use predict`);
    const block = new Float32Array(sizes.audio);
    let state = toTensor(new Float32Array(sizes.state));
    let [sampleCount, nextFrame, isFlushed] = [0, -delay, false];

    async function runBlock() {
      const output = await session.run({ audio: toTensor(block), state });
      state = output.next_state;
      block.fill(0); // zero padding flushes the last frames
      return toRows(output.frames).filter(() => nextFrame++ >= 0);
    }

    async function push(samples) {
      if (isFlushed) throw new Error("the stream was flushed");
      const copy = Float32Array.from(samples); // the caller may reuse its buffer
      return enqueueTask(async () => {
        const frames = [];
        for (const sample of copy) {
          block[sampleCount++ % block.length] = sample;
          if (sampleCount % block.length === 0) frames.push(...(await runBlock()));
        }
        return frames;
      });
    }

    push.flush = () => {
      isFlushed = true;
      return enqueueTask(async () => {
        const [frames, frameCount] = [[], Math.ceil((sampleCount * rate) / SAMPLE_RATE)];
        const remainingCount = frameCount - Math.max(nextFrame, 0);
        while (nextFrame < frameCount) frames.push(...(await runBlock()));
        return frames.slice(0, remainingCount);
      });
    };
    return push;
  }

  /** Mono 16 kHz samples to one row of z values for each frame. */
  async function predict(samples) {
    if (sizes.state) {
      const push = stream();
      return (await Promise.all([push(samples), push.flush()])).flat();
    }
    const audio = toTensor(Float32Array.from(samples));
    return toRows((await enqueueTask(() => session.run({ audio }))).frames);
  }

  const release = () => enqueueTask(() => session.release());
  const { model: name, anatomy } = metadata;
  return { name, anatomy, channels, rate, mean, sd, block: sizes.audio, stream, predict, release };
}
