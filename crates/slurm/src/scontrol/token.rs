//! `scontrol token`.

use std::time::Duration;

use drover_model::TokenOrder;

use crate::Failure;

/// What Slurm makes of `infinite`: 68 years.
const LONGEST: u64 = i32::MAX as u64 - 1;

pub(super) fn parse(words: &[String]) -> Result<TokenOrder, Failure> {
    let (mut user, mut seconds) = (None, 1800);
    for word in words {
        match word.split_once('=').map(|(key, value)| (key.to_ascii_lowercase(), value)) {
            Some((key, name)) if key == "username" => user = Some(name.to_owned()),
            Some((key, text)) if key == "lifespan" => seconds = lifespan(text)?,
            _ => return Err(Failure::new(1, format_args!("Invalid option: `{word}`"))),
        }
    }
    Ok(TokenOrder::Issue { user, lifespan: Duration::from_secs(seconds) })
}

fn lifespan(text: &str) -> Result<u64, Failure> {
    let error = |message: String| Err(Failure::error(1, "scontrol", message));
    match text.parse() {
        _ if ["infinite", "unlimited"].iter().any(|word| word.eq_ignore_ascii_case(text)) => Ok(LONGEST),
        Ok(seconds @ 1..=LONGEST) => Ok(seconds),
        Ok(1..) => error(format!("Numeric argument ({text}) too large for lifespan.")),
        _ => error(format!("Invalid numeric value \"{text}\" for lifespan.")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lifespan_is_seconds_or_infinite() {
        let seconds = |word: &str| match parse(&[word.into()]) {
            Ok(TokenOrder::Issue { lifespan, .. }) => Some(lifespan.as_secs()),
            _ => None,
        };
        assert_eq!(
            ["username=bin", "Lifespan=5", "lifespan=INFINITE"].map(seconds),
            [1800, 5, LONGEST].map(Some)
        );
        assert_eq!(["lifespan=0", "lifespan=5x", "lifespan=99999999999", "l=5"].map(seconds), [None; 4]);
    }
}
