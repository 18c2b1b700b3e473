# The smallest model, with the lowest latency: 30 ms.
model:
  class_path: artzoo.training.LiveAAI
  init_args:
    optimiser: muon
    schedule: decay
    lr: 4.0e-3
    weight_decay: 0.05
    velocity_weight: 5.0
data:
  corpus: data/labelled/librispeech
  fractions: [0.98, 0.01, 0.01]
  batch_size: 24
  crop_seconds: 2.5
  augment: true
  degraded_copies: 2
trainer:
  max_steps: 6000
  precision: bf16-mixed
  check_val_every_n_epoch: 4
