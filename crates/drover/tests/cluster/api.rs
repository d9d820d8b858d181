//! The REST API, `--json`, and the metrics.

mod accounts;
mod changes;
mod clients;
mod history;
mod server;
mod views;
