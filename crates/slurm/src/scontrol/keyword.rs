//! Tables of the words that `scontrol` knows, which it takes in any case and cut short.

use crate::Failure;
use crate::getopt::Support;

/// A command, an entity, a key or a state. `A` is whatever `scontrol` does for it.
#[derive(Debug)]
pub struct Keyword<A> {
    pub name: &'static str,
    /// Other spellings, and short forms that would otherwise be ambiguous.
    pub aliases: &'static [&'static str],
    pub support: Support<A>,
}

impl<A: Copy> Keyword<A> {
    pub(super) const fn works(name: &'static str, action: A, help: &'static str) -> Self {
        Self { name, aliases: &[], support: Support::Works(action, help) }
    }

    pub(super) const fn refused(name: &'static str, why: &'static str) -> Self {
        Self { name, aliases: &[], support: Support::Refused(why) }
    }

    pub(super) const fn or(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// What to do for it. A refusal names it after `context`, such as `show `.
    pub(super) fn action(&self, context: &str) -> Result<A, Failure> {
        match self.support {
            Support::Works(action, _) => Ok(action),
            Support::Refused(why) | Support::NoEffect(why) => {
                Err(super::error(format_args!("{context}{} is not supported by Drover: {why}", self.name)))
            }
        }
    }
}

fn starts_with(name: &str, start: &str) -> bool {
    name.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start))
}

/// The row that `word` spells out, or else that it starts. Of `requeue` and `requeuehold`, `req` is the first.
pub(super) fn find<'t, A>(table: &'t [Keyword<A>], word: &str) -> Option<&'t Keyword<A>> {
    let spellings =
        table.iter().flat_map(|row| row.aliases.iter().chain([&row.name]).map(move |name| (*name, row)));
    let started: Vec<_> = spellings.filter(|(name, _)| starts_with(name, word)).collect();
    let (shortest, row) = *started.iter().min_by_key(|(name, _)| name.len())?;
    let is_clear = started.iter().all(|(name, other)| other.name == row.name || starts_with(name, shortest));
    (is_clear && !word.is_empty()).then_some(row)
}

/// A line for each word that works.
pub(super) fn help<A>(table: &[Keyword<A>]) -> String {
    let line = |row: &Keyword<A>| match row.support {
        Support::Works(_, help) => Some(format!("  {:<20} {help}\n", row.name)),
        _ => None,
    };
    table.iter().filter_map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::super::*;
    use super::*;

    #[test]
    fn words_may_be_cut_short_while_they_stay_clear() {
        for (word, expected) in [
            ("SHO", Some("show")),
            ("u", Some("update")),
            ("req", Some("requeue")),
            ("requeueh", Some("requeuehold")),
            ("reconfig", Some("reconfigure")),
            ("re", None),
            ("s", None),
            ("", None),
            ("é", None),
        ] {
            assert_eq!(find(COMMANDS, word).map(|row| row.name), expected, "{word}");
        }
    }

    #[test]
    fn every_spelling_finds_its_own_row() {
        fn check<A>(table: &[Keyword<A>]) {
            for row in table {
                for spelling in row.aliases.iter().chain([&row.name]) {
                    assert_eq!(find(table, spelling).map(|found| found.name), Some(row.name));
                }
            }
        }
        check(COMMANDS);
        check(ENTITIES);
        check(WRITABLES);
        check(UPDATE_TARGETS);
        check(JOB_KEYS);
        check(STEP_KEYS);
        check(NODE_KEYS);
        check(NODE_STATES);
        check(SITE_ENTITIES);
        check(RESERVATION_KEYS);
        check(RESERVATION_FLAGS);
    }
}
