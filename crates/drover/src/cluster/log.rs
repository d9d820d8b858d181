//! The daemons' logs: a line on stderr for each event, with its fields.

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use drover_wire::{LOG_FORMAT_VARIABLE, LOG_LEVEL_VARIABLE};
use tracing::level_filters::LevelFilter;

#[derive(clap::Args, Default)]
pub struct LogArguments {
    /// The least that is logged [default: info]
    #[arg(long, value_name = "LEVEL", env = LOG_LEVEL_VARIABLE)]
    log_level: Option<Level>,
    /// Lines of text, or a JSON object on each line [default: text]
    #[arg(long, value_name = "FORMAT", env = LOG_FORMAT_VARIABLE)]
    log_format: Option<Format>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Level {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

impl LogArguments {
    /// Puts the settings in the environment, where `start` finds them in this process and its children.
    ///
    /// # Safety
    /// There is no other thread.
    pub unsafe fn export(&self) {
        let level = self.log_level.and_then(|level| level.to_possible_value());
        let format = self.log_format.and_then(|format| format.to_possible_value());
        for (name, value) in [(LOG_LEVEL_VARIABLE, level), (LOG_FORMAT_VARIABLE, format)] {
            // SAFETY: as the caller promises.
            value.inspect(|value| unsafe { std::env::set_var(name, value.get_name()) });
        }
    }
}

fn setting<T: ValueEnum + Default>(name: &str) -> Result<T> {
    let Some(value) = std::env::var_os(name) else { return Ok(T::default()) };
    T::from_str(&value.to_string_lossy(), false).map_err(|_| {
        let known: Vec<_> = T::value_variants().iter().filter_map(T::to_possible_value).collect();
        let known: Vec<_> = known.iter().map(|value| value.get_name()).collect();
        anyhow!("{name} is {value:?}; set it to one of {}", known.join(", "))
    })
}

/// A daemon carries on if stderr cannot be written.
pub fn start() -> Result<()> {
    let level = match setting(LOG_LEVEL_VARIABLE)? {
        Level::Error => LevelFilter::ERROR,
        Level::Warn => LevelFilter::WARN,
        Level::Info => LevelFilter::INFO,
        Level::Debug => LevelFilter::DEBUG,
    };
    let log = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(level)
        .with_target(false)
        .log_internal_errors(false);
    match setting(LOG_FORMAT_VARIABLE)? {
        Format::Text => log.init(),
        Format::Json => log.json().flatten_event(true).with_current_span(false).with_span_list(false).init(),
    }
    Ok(())
}

/// Whether stderr is a log that plain text would spoil.
pub fn is_json() -> bool {
    tracing::dispatcher::has_been_set()
        && setting(LOG_FORMAT_VARIABLE).is_ok_and(|it: Format| it == Format::Json)
}
