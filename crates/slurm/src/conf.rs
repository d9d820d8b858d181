//! `slurm.conf`.
