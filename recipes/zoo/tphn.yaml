# Three BLSTM layers at 50 Hz.
model:
  class_path: artzoo.training.TPHN
  init_args:
    network: {width: 96, halved: true}
    optimiser: muon
    schedule: decay
    lr: 4.0e-3
    weight_decay: 0.05
    velocity_weight: 5.0
data:
  corpus: data/labelled/transcribed
  fractions: [0.98, 0.01, 0.01]
  standardise: none
  speaker_balance: 0.2
  margin_seconds: 1.0
  batch_size: 20
  crop_seconds: 3
  augment: true
trainer:
  max_steps: 286
  check_val_every_n_epoch: 20
