# Needs no data and no account. A small streaming model learns a made-up corpus, so it is of no use on speech.
model:
  class_path: artzoo.training.SMAAI
  init_args:
    network: {kind: compact, width: 64, layers: 2, feed_forward: 128, memory_layers: 1, chunk: 60}
    lr: 3.0e-3
    schedule: decay
data:
  corpus: synthetic
  batch_size: 8
trainer:
  max_epochs: 20
