# A narrow Tacotron 2 that generates 40 ms per step, with its attention guided by the aligner.
model:
  class_path: artzoo.training.PHN
  init_args:
    network:
      encoder_width: 160
      encoder_layers: 2
      attention_width: 48
      location_filters: 16
      location_kernel: 7
      prenet_width: 32
      decoder_width: 192
      postnet_width: 64
      postnet_layers: 3
      frames_per_step: 4
      dropout: 0.1
      feedback_noise: 3.0
      guidance: 0.3
      hard_attention: true
    optimiser: muon
    schedule: decay
    lr: 3.0e-3
    weight_decay: 0.05
data:
  corpus: data/labelled/transcribed
  fractions: [0.98, 0.01, 0.01]
  standardise: none
  batch_size: 32
  crop_seconds: 4
  augment: true
trainer:
  max_steps: 1300
  gradient_clip_val: 1.0
  check_val_every_n_epoch: 1000
