//! The cluster's state machine.
