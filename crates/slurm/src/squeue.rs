//! `squeue`: its options and its table.
