//! The REST API, `--json`, and the metrics.

mod accounts;
mod changes;
mod history;
mod server;
mod views;
