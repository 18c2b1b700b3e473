# Two nodes of four GPUs, as slurm.sbatch requests. Change the numbers in both files together.
data:
  workers: 4
trainer:
  accelerator: gpu
  num_nodes: 2
  devices: 4
  strategy: ddp
  sync_batchnorm: true
  plugins:
    - class_path: lightning.pytorch.plugins.environments.SLURMEnvironment
      init_args: {auto_requeue: false}  # slurm.sbatch resumes from last.ckpt instead
