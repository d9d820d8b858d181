//! The kinds of single value in a blueprint. An error says what was expected.

use std::time::Duration;

use drover_model::{MiB, TimeLimit};
use drover_slurm::conf::NEVER;
use jiff::{Span, SpanRelativeTo};

/// A parser of whole numbers from `least` to `most`.
pub fn number(least: u32, most: u32) -> impl Fn(&str) -> Result<u32, String> {
    move |text| {
        text.parse()
            .ok()
            .filter(|number| (least..=most).contains(number))
            .ok_or_else(|| format!("expected a whole number from {least} to {most}, not `{text}`"))
    }
}

pub fn boolean(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(format!("expected true or false, not `{text}`")),
    }
}

/// `512MiB`, `7.5GiB`, or Slurm's `16G`, rounded down to mebibytes. Never zero.
pub fn size(text: &str) -> Result<MiB, String> {
    /// A mebibyte short of 4 PiB.
    const MOST: f64 = u32::MAX as f64;

    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let expected = || format!("expected a size such as 512MiB, 16GiB or 1TiB, not `{text}`");
    let amount: f64 = digits.parse().map_err(|_| expected())?;
    let unit = unit.trim_start().to_ascii_uppercase();
    let scale = match unit.as_str() {
        "MIB" | "MI" | "M" => 1,
        "GIB" | "GI" | "G" => 1 << 10,
        "TIB" | "TI" | "T" => 1 << 20,
        "MB" | "GB" | "TB" => {
            return Err(format!("`{text}` could count in 1000s or in 1024s; write {digits}{}iB", &unit[..1]));
        }
        "" => return Err(format!("`{text}` needs a unit, as in {digits}MiB or {digits}GiB")),
        _ => return Err(expected()),
    };
    let mebibytes = amount * f64::from(scale);
    if !(1.0..=MOST).contains(&mebibytes) {
        return Err(format!("expected a size of at least 1MiB and under 4096TiB, not `{text}`"));
    }
    Ok(MiB(mebibytes as u64))
}

/// `500ms`, `10s`, `1h30m`, `2d`, or `0`.
pub fn duration(text: &str) -> Result<Duration, String> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    text.parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .and_then(Duration::try_from)
        .ok()
        .filter(|span| *span < NEVER)
        .ok_or_else(|| {
            format!("expected a time with its unit, such as 500ms, 10s, 1h30m or 2d, not `{text}`")
        })
}

/// As a blueprint would have it: `1h30m`.
pub fn show_duration(span: Duration) -> String {
    const UNITS: [(&str, u128); 5] =
        [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
    let mut left = span.as_millis();
    match span {
        NEVER => "never".into(),
        _ if left == 0 => "0s".into(),
        _ => UNITS
            .into_iter()
            .filter_map(|(unit, millis)| {
                let count = left / millis;
                left %= millis;
                (count > 0).then(|| format!("{count}{unit}"))
            })
            .collect(),
    }
}

pub fn duration_or_never(text: &str) -> Result<Duration, String> {
    if text.eq_ignore_ascii_case("never") { Ok(NEVER) } else { duration(text) }
}

/// How long to wait for something, which takes some time.
pub fn timeout(text: &str) -> Result<Duration, String> {
    Some(duration_or_never(text)?)
        .filter(|span| !span.is_zero())
        .ok_or_else(|| "expected more than no time".into())
}

/// A duration rounded up to minutes, or `unlimited`.
pub fn minutes(text: &str) -> Result<TimeLimit, String> {
    if ["unlimited", "infinite"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Ok(TimeLimit::Unlimited);
    }
    let minutes = duration(text)?.as_nanos().div_ceil(Duration::from_secs(60).as_nanos());
    Ok(u32::try_from(minutes).map_or(TimeLimit::Unlimited, TimeLimit::Minutes))
}

/// The same, but not zero.
pub fn time_limit(text: &str) -> Result<TimeLimit, String> {
    match minutes(text)? {
        TimeLimit::Minutes(0) => Err("no job could run in no time; for no limit, write `unlimited`".into()),
        limit => Ok(limit),
    }
}
