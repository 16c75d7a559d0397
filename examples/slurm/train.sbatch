#!/bin/bash -l
#SBATCH --job-name=train          # shown by squeue
#SBATCH --partition=gpu
#SBATCH --account=lab
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=2
#SBATCH --mem=200M
#SBATCH --time=30                 # minutes
#SBATCH --output=logs/%x-%j.out
#SBATCH --error=logs/%x-%j.err
##SBATCH --gres=gpu:4

set -euo pipefail
cd "$SLURM_SUBMIT_DIR"
export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
srun echo "$SLURM_JOB_NAME: ${1:-10} epochs on $OMP_NUM_THREADS cores in $SLURM_MEM_PER_NODE MiB"
echo "no GPU was found" >&2
