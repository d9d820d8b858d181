//! `sinfo`: its options and its table.
