# A linear head on layer 9 of frozen WavLM-large, the encoder and layer of SPARC (Cho et al. 2024).
model:
  class_path: artzoo.training.TAAI
  init_args:
    features: {kind: waveform}
    network: {kind: encoder, pretrained: microsoft/wavlm-large, layers: [9]}
    window_seconds: 20
    schedule: decay
    lr: 1.0e-3
data:
  batch_size: 8
trainer:
  max_epochs: 20
