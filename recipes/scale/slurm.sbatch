#!/bin/bash
# Usage: sbatch recipes/scale/slurm.sbatch DIRECTORY -c recipes/paper/sm-aai.yaml [SETTINGS]
# Requeued, or submitted again with the same DIRECTORY, the job resumes from its last checkpoint.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=5
#SBATCH --time=12:00:00
#SBATCH --requeue
set -eu
run_directory=$1
shift
if [ -f "$run_directory/config.yaml" ]; then
    srun artzoo fit --resume "$run_directory"
else
    srun artzoo fit -c recipes/scale/slurm.yaml "$@" -o "$run_directory"
fi
