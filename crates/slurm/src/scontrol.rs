//! `scontrol`: its commands and records.
