# sm-aai, retrained to attend over the whole utterance.
model:
  class_path: artzoo.training.TAAI
  init_args:
    init_from: sm-aai-600ms
    features: {mean: utterance}
    network: {memory_layers: 0, chunk: null, train_chunks: null}
    window_seconds: 8
    optimiser: muon
    schedule: decay
    lr: 1.5e-3
    weight_decay: 0.05
    velocity_weight: 10.0
data:
  corpus: [data/labelled/transcribed, data/labelled/untranscribed]
  fractions: [0.98, 0.01, 0.01]
  seed: 2
  standardise: none
  speaker_balance: 0.2
  margin_seconds: 1.0
  batch_size: 12
  crop_seconds: 5
  augment: true
  degraded_copies: 4
  acoustics: data/acoustics
  non_speech_clips: 500
trainer:
  max_steps: 1400
  check_val_every_n_epoch: 1000
