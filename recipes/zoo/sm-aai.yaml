# One set of weights for sm-aai-200ms to sm-aai-1000ms.
model:
  class_path: artzoo.training.SMAAI
  init_args:
    features: {coefficients: null, keep_shape: true, weighting: geometric}
    network:
      kind: compact
      layers: 2  # few and wide, since a stream's cost is mostly per call
      feed_forward: 512
      kernel: 9
      memory_layers: 1
      chunk: 60
      train_chunks: [20, 30, 36, 40, 60, 60, 60, 72, 90, 120]
    optimiser: muon
    schedule: decay
    lr: 4.0e-3
    weight_decay: 0.05
    velocity_weight: 20.0  # smooths the chunk boundaries
data:
  corpus: [data/labelled/transcribed, data/labelled/untranscribed]
  fractions: [0.98, 0.01, 0.01]
  standardise: none
  speaker_balance: 0.2
  margin_seconds: 1.0
  batch_size: 16
  crop_seconds: 3.56  # with the network's delay, a multiple of every chunk size
  augment: true
  degraded_copies: 4
  acoustics: data/acoustics
  non_speech_clips: 500
trainer:
  max_steps: 8400
  check_val_every_n_epoch: 1000
