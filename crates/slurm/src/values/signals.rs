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

/// Without `SIG`, or its number if Slurm has no name for it.
pub fn signal_name(signal: i32) -> String {
    NAMES
        .iter()
        .find(|(_, known)| *known == signal)
        .map_or_else(|| signal.to_string(), |(name, _)| (*name).into())
}

/// `[{R|B|RB}:]SIGNAL[@SECONDS]`, as `--signal` takes it.
pub fn warning_signal(text: &str) -> Option<WarningSignal> {
    let prefixes = [
        ("R:", true, false),
        ("B:", false, true),
        ("RB:", true, true),
        ("BR:", true, true),
        ("", false, false),
    ];
    let (text, for_reservations, batch_shell) = prefixes
        .into_iter()
        .find_map(|(prefix, lends, shell)| Some((strip_word(text, prefix)?, lends, shell)))?;
    let (name, seconds) = text.split_once('@').unwrap_or((text, "60"));
    Some(WarningSignal {
        signal: signal(name).filter(|signal| *signal > 0)?,
        seconds_before: number::<u16>(seconds)?.into(),
        batch_shell,
        for_reservations,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_comes_a_minute_ahead_unless_told() {
        let read = |text| warning_signal(text).map(|it| (it.signal, it.seconds_before, it.batch_shell));
        assert_eq!(read("USR1"), Some((10, 60, false)));
        assert_eq!(read("b:sigterm@5"), Some((15, 5, true)));
        assert_eq!(read("B:34@65535"), Some((34, 65535, true)));
        assert!(warning_signal("RB:10").is_some_and(|it| it.for_reservations && it.batch_shell));
        for text in ["", "0", "X", "10@x", "10@65536", "B:R:10"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
