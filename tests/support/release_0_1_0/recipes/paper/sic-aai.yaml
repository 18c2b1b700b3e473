# Udupa, Illa and Ghosh (2022): isolated chunks of 600 ms.
# For another size, in frames of 10 ms: --model.network.chunk 20
model:
  class_path: artzoo.training.SICAAI
data:
  low_pass_hz: 25
  margin_seconds: 0
  standardise: sentence
trainer:
  max_epochs: 200
  callbacks:
    - class_path: EarlyStopping
      init_args: {monitor: val/loss, patience: 10, check_on_train_epoch_end: false}
