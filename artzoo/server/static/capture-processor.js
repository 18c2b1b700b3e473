// An AudioWorklet processor that posts its mono input in blocks of about 20 ms.
const BLOCK_SIZE = 128 * Math.max(1, Math.floor((0.02 * sampleRate) / 128));

class CaptureProcessor extends AudioWorkletProcessor {
  block = new Float32Array(BLOCK_SIZE);
  length = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.block[this.length++] = sample;
      if (this.length === BLOCK_SIZE) {
        this.port.postMessage(this.block); // posts a copy
        this.length = 0;
      }
    }
    return true;
  }
}

registerProcessor("capture", CaptureProcessor);
