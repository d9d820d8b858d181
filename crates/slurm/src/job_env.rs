//! The variables and file names that describe a job to its own processes.
