//! `scancel`: its options.
