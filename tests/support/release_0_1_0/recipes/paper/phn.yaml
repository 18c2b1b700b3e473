# Singh, Illa and Ghosh (2020): Tacotron 2 on phones with no timing.
model:
  class_path: artzoo.training.PHN
  init_args: {lr: 1.0e-3}
data:
  low_pass_hz: 25
  margin_seconds: 0
  standardise: sentence
  batch_size: 32
trainer:
  max_epochs: 500
  callbacks:
    - class_path: EarlyStopping
      init_args: {monitor: val/loss, patience: 30, check_on_train_epoch_end: false}
