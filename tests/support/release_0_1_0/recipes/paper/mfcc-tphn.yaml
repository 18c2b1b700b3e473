# Singh, Illa and Ghosh (2020): three BLSTM layers on 13 MFCC and timed phones.
model:
  class_path: artzoo.training.MFCCTPHN
  init_args: {lr: 1.0e-3}
data:
  low_pass_hz: 25
  margin_seconds: 0
  standardise: sentence
  batch_size: 25
trainer:
  max_epochs: 200
  callbacks:
    - class_path: EarlyStopping
      init_args: {monitor: val/loss, patience: 10, check_on_train_epoch_end: false}
