//! Providers that start and end machines.
