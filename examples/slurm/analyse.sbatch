#!/usr/bin/env python3
#SBATCH --job-name="final analysis"
#SBATCH -c2
#SBATCH --open-mode=append
#SBATCH --output=analysis.log

import os

print(os.environ["SLURM_JOB_NAME"], "with", os.environ["SLURM_CPUS_PER_TASK"], "workers")
