# One set of weights for sic-aai-200ms to sic-aai-1000ms: sm-aai, retrained without its memory.
model:
  class_path: artzoo.training.SICAAI
  init_args:
    init_from: sm-aai-600ms
    network: {memory_layers: 0}
    optimiser: muon
    schedule: decay
    lr: 1.5e-3
    weight_decay: 0.05
    velocity_weight: 20.0  # smooths the chunk boundaries
data:
  corpus: [data/labelled/transcribed, data/labelled/untranscribed]
  fractions: [0.98, 0.01, 0.01]
  seed: 1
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
  max_steps: 500
  check_val_every_n_epoch: 1000
