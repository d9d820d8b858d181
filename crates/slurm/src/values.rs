//! Parsers for the values that options take. Each command words a refusal in its own way, so most
//! of them say only whether the text was valid.

mod amounts;
mod binding;
mod constraints;
mod dates;
mod jobs;
mod signals;
mod tres;

pub use amounts::*;
pub use binding::*;
pub use constraints::*;
pub use dates::*;
pub use jobs::*;
pub use signals::*;
pub use tres::*;

/// A number written in digits alone: no sign and no space.
pub fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

/// The leading digits, and the rest.
fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// What follows `prefix`, whose case does not matter.
fn strip_word<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (head, rest) = text.split_at_checked(prefix.len())?;
    head.eq_ignore_ascii_case(prefix).then_some(rest)
}

#[cfg(test)]
mod tests {
    use drover_model::Timestamp;
    use jiff::tz::TimeZone;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn what_any_text_parses_to_is_well_formed(
            text in "(now|after|uts|gpu|B|k|é|0|1|12|4294967295|99999999999999999999|[-:,.%_+?@/&|() T\\[\\]]){0,7}"
        ) {
            let (now, zone) = (Timestamp::from_seconds(1_800_000_000), TimeZone::UTC);
            prop_assert_eq!(date(&text, now, &zone, Tense::Past).is_ok(), date(&text, now, &zone, Tense::Future).is_ok());
            prop_assert!(time_limit(&text) != Some(drover_model::TimeLimit::Minutes(0)));
            prop_assert!(memory(&text).is_none_or(|amount| amount.0 <= i64::MAX.unsigned_abs()));
            prop_assert!(node_count(&text).ok().is_none_or(|count| count.min <= count.max));
            prop_assert!(array(&text).is_none_or(|array| !array.indexes.is_empty()));
            prop_assert!(step_ref(&text).is_none_or(|(job, _)| job.id().0 > 0));
            prop_assert!(dependencies(&text).is_none_or(|list| !list.can_never_be_met()));
            prop_assert!(warning_signal(&text).is_some_and(|warning| warning.signal > 0) || signal(&text).is_none_or(|number| number == 0));
            prop_assert!(constraint(&text).ok().is_none_or(|parsed| !parsed.rule.features().contains(&"")));
            prop_assert!(gres(&text).into_iter().flatten().all(|gres| !gres.name.is_empty()));
            prop_assert!(licenses(&text).into_iter().flatten().all(|license| !license.name.is_empty()));
        }
    }
}
