# Three LSTM layers, with a latency of 50 ms.
model:
  class_path: artzoo.training.ULAAI
  init_args:
    features: {coefficients: null, keep_shape: true, weighting: geometric}
    network: {width: 160, delay: 4}
    optimiser: muon
    schedule: decay
    lr: 4.0e-3
    weight_decay: 0.05
    velocity_weight: 10.0
data:
  corpus: [data/labelled/transcribed, data/labelled/untranscribed]
  fractions: [0.98, 0.01, 0.01]
  standardise: none
  speaker_balance: 0.3
  margin_seconds: 1.0
  batch_size: 24
  crop_seconds: 2
  augment: true
  degraded_copies: 4
  acoustics: data/acoustics
  non_speech_clips: 500
trainer:
  max_steps: 1700
  check_val_every_n_epoch: 1000
