# One speaker, from random weights. Pass it after a model's recipe, with --data.speakers '[NAME]'.
regime: subject-dependent
model:
  init_args: {init_from: null}
