//! Slurm's spellings of times, sizes, states and reasons.
