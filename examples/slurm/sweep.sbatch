#!/bin/bash
#SBATCH -J sweep
#SBATCH -a 0-2%2
#SBATCH -t 0-00:10
#SBATCH --mem-per-cpu 100
#SBATCH -o logs/%x_%A_%2a.out

RATES=(0.1 0.01 0.001)
echo "rate ${RATES[$SLURM_ARRAY_TASK_ID]}, one of $SLURM_ARRAY_TASK_COUNT"
