//! Parses, checks and compares cluster files.
