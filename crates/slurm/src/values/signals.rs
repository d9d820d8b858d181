//! Signals, by Linux's numbers.

use drover_model::WarningSignal;

use super::{number, strip_word};

/// The names that Slurm knows. Any other signal is given by number.
const NAMES: [(&str, i32); 18] = [
    ("HUP", 1),
    ("INT", 2),
    ("QUIT", 3),
    ("ABRT", 6),
    ("KILL", 9),
    ("USR1", 10),
    ("USR2", 12),
    ("PIPE", 13),
    ("ALRM", 14),
    ("TERM", 15),
    ("CHLD", 17),
    ("CONT", 18),
    ("STOP", 19),
    ("TSTP", 20),
    ("TTIN", 21),
    ("TTOU", 22),
    ("URG", 23),
    ("XCPU", 24),
];

const HIGHEST: i32 = 64;

/// A number from 0 to 64, or a name with or without `SIG`.
pub fn signal(text: &str) -> Option<i32> {
    let text = text.trim();
    let name = strip_word(text, "SIG").unwrap_or(text);
    let named = NAMES.iter().find(|(known, _)| name.eq_ignore_ascii_case(known));
    named.map(|(_, signal)| *signal).or_else(|| number(text).filter(|signal| *signal <= HIGHEST))
}

#[derive(Debug, PartialEq, Eq)]
pub enum WarningSignalError {
    Invalid,
    /// It has the `R:` prefix, which lets a job overlap a reservation.
    Reservation,
}

/// `[B:]SIGNAL[@SECONDS]`, as `--signal` takes it.
pub fn warning_signal(text: &str) -> Result<WarningSignal, WarningSignalError> {
    if ["R:", "RB:", "BR:"].iter().any(|prefix| strip_word(text, prefix).is_some()) {
        return Err(WarningSignalError::Reservation);
    }
    let for_shell = strip_word(text, "B:");
    let text = for_shell.unwrap_or(text);
    let (name, seconds) = text.split_once('@').unwrap_or((text, "60"));
    Ok(WarningSignal {
        signal: signal(name).filter(|signal| *signal > 0).ok_or(WarningSignalError::Invalid)?,
        seconds_before: number::<u16>(seconds).ok_or(WarningSignalError::Invalid)?.into(),
        batch_shell: for_shell.is_some(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_comes_a_minute_ahead_unless_told() {
        let read = |text| warning_signal(text).map(|it| (it.signal, it.seconds_before, it.batch_shell));
        assert_eq!(read("USR1"), Ok((10, 60, false)));
        assert_eq!(read("b:sigterm@5"), Ok((15, 5, true)));
        assert_eq!(read("B:34@65535"), Ok((34, 65535, true)));
        assert_eq!(read("RB:10"), Err(WarningSignalError::Reservation));
        for text in ["", "0", "X", "10@x", "10@65536", "B:R:10"] {
            assert_eq!(read(text), Err(WarningSignalError::Invalid), "{text}");
        }
    }
}
