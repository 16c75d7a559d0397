#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --output=ranks.out

export MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
echo "$SLURM_NTASKS tasks, as $SLURM_TASKS_PER_NODE"
srun --label sh -c 'echo "node $SLURM_NODEID, task $SLURM_LOCALID${MASTER_ADDR:+, with a master}"' | sort
