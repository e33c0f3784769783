"""Tasks -> workers, on this machine or on SLURM."""
