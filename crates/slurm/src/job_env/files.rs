//! The `%` patterns in `--output`, `--error` and `--input`.

use std::fmt::Write;

use drover_model::{Job, JobId, StepNumber};

use crate::NO_INDEX;

const MAX_PADDING: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Input,
    Output,
    Error,
}

/// What the node that opens a file knows beyond the job.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    pub step: StepNumber,
    /// The name of the node: nodes that share a machine have one host name between them.
    pub host: &'a str,
    pub node_index: u32,
    pub rank: u32,
}

/// The values that a pattern draws on.
#[derive(Clone, Copy, Debug)]
pub struct Symbols<'a> {
    pub job: JobId,
    /// The array's id for a task, else the job's own.
    pub family: JobId,
    pub array_index: Option<u32>,
    pub user: &'a str,
    pub name: &'a str,
    /// Without it `%J`, `%N`, `%n`, `%s` and `%t` stay as written, as `scontrol` shows them.
    pub place: Option<Place<'a>>,
}

impl<'a> Symbols<'a> {
    pub fn of(job: &'a Job, place: Option<Place<'a>>) -> Self {
        let (user, name) = (&job.owner.user, &job.request.name);
        Self { job: job.id, family: job.family(), array_index: job.array_index(), user, name, place }
    }

    fn value(&self, letter: char, width: usize) -> Option<String> {
        let number = |value: u32| format!("{value:0width$}");
        let index = self.array_index.unwrap_or(NO_INDEX);
        Some(match (letter, self.place) {
            ('A', _) => number(self.family.0),
            ('a', _) => number(index),
            ('b', _) => number(index % 10),
            ('j', _) | ('J', Some(Place { step: StepNumber::Batch, .. })) => number(self.job.0),
            ('J', Some(Place { step: StepNumber::Numbered(step), .. })) => {
                format!("{}.{step}", number(self.job.0))
            }
            ('N', Some(place)) => place.host.to_owned(),
            ('n', Some(place)) => number(place.node_index),
            ('s', Some(Place { step: StepNumber::Batch, .. })) => "batch".to_owned(),
            ('s', Some(Place { step: StepNumber::Numbered(step), .. })) => number(step),
            ('t', Some(place)) => number(place.rank),
            ('u', _) => self.user.to_owned(),
            ('x', _) => self.name.to_owned(),
            _ => return None,
        })
    }
}

/// The absolute path of one of a batch job's files. `place` is known only on the node.
pub fn file_name(job: &Job, stream: Stream, place: Option<Place>) -> String {
    let name = expand(file_pattern(job, stream), &Symbols::of(job, place));
    in_folder(&job.request.work_dir, &name)
}

/// The pattern for one of a batch job's files, as given or by default. `in_folder` makes it absolute.
pub fn file_pattern(job: &Job, stream: Stream) -> &str {
    let files = &job.request.files;
    let default_output = if job.array.is_some() { "slurm-%A_%a.out" } else { "slurm-%j.out" };
    let output = files.output.as_deref().unwrap_or(default_output);
    let pattern = match stream {
        Stream::Input => files.input.as_deref().unwrap_or("none"),
        Stream::Output => output,
        Stream::Error => files.error.as_deref().unwrap_or(output),
    };
    if pattern.eq_ignore_ascii_case("none") { "/dev/null" } else { pattern }
}

pub fn in_folder(folder: &str, name: &str) -> String {
    if name.starts_with('/') { name.to_owned() } else { format!("{}/{name}", folder.trim_end_matches('/')) }
}

/// A pattern with its symbols replaced. One backslash anywhere turns all of them off.
pub fn expand(pattern: &str, symbols: &Symbols) -> String {
    if pattern.contains('\\') {
        return pattern.split(r"\\").map(|part| part.replace('\\', "")).collect::<Vec<_>>().join(r"\");
    }
    let mut name = String::new();
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('%') {
        name += before;
        let (digits, tail) = split_width(after);
        let width = digits.parse().unwrap_or(if digits.is_empty() { 0 } else { MAX_PADDING });
        rest = tail;
        match tail.chars().next().and_then(|letter| symbols.value(letter, width.min(MAX_PADDING))) {
            Some(value) => {
                name += &value;
                rest = &tail[1..];
            }
            None if after.starts_with('%') => {
                name.push('%');
                rest = &after[1..];
            }
            // A node drops the `%` of a width that pads nothing.
            None if symbols.place.is_some() && !digits.is_empty() => name += digits,
            None => _ = write!(name, "%{digits}"),
        }
    }
    name + rest
}

/// Whether a pattern has any of these symbols.
pub fn has_symbol(pattern: &str, letters: &[char]) -> bool {
    !pattern.contains('\\')
        && pattern
            .split("%%")
            .flat_map(|part| part.split('%').skip(1))
            .any(|symbol| split_width(symbol).1.starts_with(letters))
}

fn split_width(symbol: &str) -> (&str, &str) {
    symbol.split_at(symbol.bytes().take_while(u8::is_ascii_digit).count())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn symbols(array_index: Option<u32>, step: Option<StepNumber>) -> Symbols<'static> {
        let place = step.map(|step| Place { step, host: "vm", node_index: 1, rank: 5 });
        Symbols { job: JobId(7), family: JobId(2), array_index, user: "ann", name: "a%jb", place }
    }

    #[test]
    fn patterns_expand_as_on_a_slurm_node() {
        let (batch, step) = (Some(StepNumber::Batch), Some(StepNumber::Numbered(0)));
        for (pattern, index, step, expected) in [
            ("%A_%a_%b_%j_%u_%x", Some(13), batch, "2_13_3_7_ann_a%jb"),
            ("%a_%b", None, batch, "4294967294_4"),
            ("%J_%3J_%s_%3s_%N_%n_%t", None, batch, "7_007_batch_batch_vm_1_5"),
            ("%J_%3J_%s_%3s_%3N_%2n_%2t", None, step, "7.0_007.0_0_000_vm_01_05"),
            ("%4j_%20j_%0j_%99999999999999999999j", None, batch, "0007_0000000007_7_0000000007"),
            ("%%j_%q_%4q_%4%_%é_%", None, batch, "%j_%q_4q_4%_%é_%"),
            (r"b\%j_\\_%j", None, batch, r"b%j_\_%j"),
            ("%j_%J_%N_%3n_%s_%t_%4q_%%", None, None, "7_%J_%N_%3n_%s_%t_%4q_%"),
        ] {
            assert_eq!(expand(pattern, &symbols(index, step)), expected);
        }
    }

    #[test]
    fn escaped_symbols_do_not_count() {
        for (pattern, expected) in [("o%2t", true), ("%%%t", true), ("%%t", false), (r"\%t", false)] {
            assert_eq!(has_symbol(pattern, &['t']), expected, "{pattern}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn doubling_each_percent_sign_keeps_any_name(name in "[%0-9jté/]{0,12}") {
            let symbols = symbols(None, Some(StepNumber::Batch));
            prop_assert!(expand(&name, &symbols).len() <= name.len() * 10);
            prop_assert_eq!(expand(&name.replace('%', "%%"), &symbols), name);
        }
    }
}
