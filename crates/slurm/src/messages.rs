//! Slurm's words for each refusal, and Drover's advice beyond them.
