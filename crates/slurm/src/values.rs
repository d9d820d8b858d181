//! Parsers for the values that options take.
