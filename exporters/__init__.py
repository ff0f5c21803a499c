"""IR to file, and nothing else."""
