# One speaker, from a generic model's weights. Pass it after a model's recipe, with
# --data.speakers '[NAME]' --model.init_from NAME_OR_DIRECTORY.
regime: fine-tuned
model:
  init_args: {lr: 1.0e-4}
trainer:
  max_epochs: 50
  check_val_every_n_epoch: 1
  callbacks:
    - class_path: EarlyStopping
      init_args: {monitor: val/loss, patience: 10, check_on_train_epoch_end: false}
