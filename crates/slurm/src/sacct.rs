//! `sacct`: its options and its table.
