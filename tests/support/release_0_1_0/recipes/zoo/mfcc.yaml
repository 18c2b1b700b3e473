# Three BLSTM layers at 50 Hz.
model:
  class_path: artzoo.training.MFCC
  init_args:
    features: {coefficients: 24, keep_shape: true}
    network: {width: 128, halved: true}
    optimiser: muon
    schedule: decay
    lr: 4.0e-3
    weight_decay: 0.05
    velocity_weight: 5.0
data:
  corpus: [data/labelled/librispeech, data/labelled/speechocean]
  fractions: [0.98, 0.01, 0.01]
  batch_size: 20
  crop_seconds: 3
  augment: true
  degraded_copies: 2
trainer:
  max_steps: 4000
  precision: bf16-mixed
  check_val_every_n_epoch: 4
