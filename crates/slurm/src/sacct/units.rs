//! Sizes as `--units` and `--noconvert` have them, and CPU times.

use std::time::Duration;

use drover_model::MiB;

use crate::display;

/// Each is 1024 times the one before.
const UNITS: [&str; 6] = ["", "K", "M", "G", "T", "P"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Units {
    /// The largest unit that loses nothing.
    #[default]
    Exact,
    /// The unit that the size is recorded in.
    Unconverted,
    /// This power of 1024.
    Fixed(usize),
}

impl Units {
    pub fn named(letter: &str) -> Option<Self> {
        (1..UNITS.len()).find(|power| UNITS[*power].eq_ignore_ascii_case(letter)).map(Self::Fixed)
    }

    pub fn memory(self, amount: MiB) -> String {
        self.size(amount.0, 2)
    }

    pub fn bytes(self, amount: u64) -> String {
        self.size(amount, 0)
    }

    fn size(self, amount: u64, power: usize) -> String {
        match self {
            _ if amount == 0 => "0".into(),
            Self::Exact => display::scaled(amount, &UNITS[power..]),
            Self::Unconverted => format!("{amount}{}", UNITS[power]),
            Self::Fixed(wanted) => {
                let size = amount as f64 * 1024f64.powi(power as i32 - wanted as i32);
                let decimals = if size.fract() == 0.0 { 0 } else { 2 };
                format!("{size:.decimals$}{}", UNITS[wanted])
            }
        }
    }
}

/// Under an hour, a time with a fraction is `MM:SS.mmm`.
pub fn cpu_time(span: Duration) -> String {
    match (span.as_secs(), span.subsec_millis()) {
        (seconds @ ..3600, millis @ 1..) => format!("{:02}:{:02}.{millis:03}", seconds / 60, seconds % 60),
        _ => display::padded_duration(span),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_rescaled() {
        let named = |letter| Units::named(letter).unwrap();
        for (units, expected) in [
            (Units::Exact, ["2G", "1.50G", "3000M", "3204K", "0"]),
            (Units::Unconverted, ["2048M", "1536M", "3000M", "3280896", "0"]),
            (named("K"), ["2097152K", "1572864K", "3072000K", "3204K", "0"]),
            (named("g"), ["2G", "1.50G", "2.93G", "0.00G", "0"]),
        ] {
            let [a, b, c] = [2048, 1536, 3000].map(|amount| units.memory(MiB(amount)));
            assert_eq!([a, b, c, units.bytes(3_280_896), units.bytes(0)], expected);
        }
    }

    #[test]
    fn short_cpu_times_show_milliseconds() {
        let shown = [0, 838, 62_005, 3_600_500].map(|millis| cpu_time(Duration::from_millis(millis)));
        assert_eq!(shown, ["00:00:00", "00:00.838", "01:02.005", "01:00:00"]);
    }
}
