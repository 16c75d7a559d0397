#!/bin/bash
# Three samples go through two tasks, so the last waits its turn.

#SBATCH --ntasks 2
#SBATCH --time 00:05:00

for sample in a b c; do
    srun --exclusive -N1 -n1 echo "aligned $sample" > "$sample.txt" &
done
wait
cat a.txt b.txt c.txt
