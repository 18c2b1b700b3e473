# Needs no data or account. A small streaming model is trained on a synthetic corpus, so it does not work on speech.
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
