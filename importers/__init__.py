"""File to IR, and nothing else."""
