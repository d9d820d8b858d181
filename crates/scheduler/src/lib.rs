//! Priority, placement and backfill, as pure functions.
