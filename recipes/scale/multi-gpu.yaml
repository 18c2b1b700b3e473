# Every GPU of one machine. Pass it after a model's recipe. Each GPU takes a batch of data.batch_size.
data:
  workers: 4
trainer:
  accelerator: gpu
  devices: -1
  strategy: ddp
  sync_batchnorm: true
