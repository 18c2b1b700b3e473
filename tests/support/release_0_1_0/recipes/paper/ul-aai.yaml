# Udupa, Illa and Ghosh (2022): three LSTM layers, frame by frame.
model:
  class_path: artzoo.training.ULAAI
data:
  low_pass_hz: 25
  margin_seconds: 0
  standardise: sentence
trainer:
  max_epochs: 200
  callbacks:
    - class_path: EarlyStopping
      init_args: {monitor: val/loss, patience: 10, check_on_train_epoch_end: false}
