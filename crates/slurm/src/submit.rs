//! The one option table of `sbatch` and `srun`, and the requests made from it.
