//! The compatibility page, generated from the option and setting tables.
