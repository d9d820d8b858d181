//! The I/O shell round the engine.
