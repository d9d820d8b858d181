//! A batch script, and the directives at its head.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use drover_model::limits::{MAX_SCRIPT_BYTES, MAX_SUBMIT_LINE_BYTES};

use super::Command::Sbatch;
use super::foreign;
use crate::Failure;

#[derive(Debug)]
pub struct Script {
    pub text: Vec<u8>,
    /// `None` for `--wrap` and standard input.
    pub path: Option<String>,
    /// What the job is called unless an option names it.
    pub(super) name: String,
}

impl Script {
    pub fn wrap(command: &str) -> Result<Self, Failure> {
        let text = format!("#!/bin/sh\n# This script was created by sbatch --wrap.\n\n{command}\n");
        Sbatch.within_limit("the batch script", text.len(), MAX_SCRIPT_BYTES)?;
        Ok(Self { text: text.into(), path: None, name: "wrap".into() })
    }

    /// Refuses a text that a node could not run.
    pub fn new(text: Vec<u8>, path: Option<&Path>) -> Result<Self, Failure> {
        check(&text)?;
        let name =
            path.and_then(Path::file_name).map_or("sbatch".into(), |name| name.to_string_lossy().into());
        Ok(Self { text, path: path.map(|path| path.to_string_lossy().into()), name })
    }

    /// The words of every directive before the first command, as one command line.
    pub(super) fn directives(&self, warnings: &mut String) -> Result<Vec<OsString>, Failure> {
        if self.marked_lines("#SLURM", 0).next().is_some() {
            let advice =
                "Change from #SLURM to #SBATCH in your script and verify the options are valid in sbatch";
            *warnings += &Sbatch.error(advice).stderr;
        }
        self.words(self.marked_lines("#SLURM", 0).chain(self.marked_lines("#SBATCH", 0)))
    }

    /// The options that the script's `#BSUB` lines come to, or else its `#PBS` lines.
    pub(super) fn foreign_directives(&self, warnings: &mut String) -> Result<Vec<OsString>, Failure> {
        /// Slurm looks for them this many commands into the script.
        const REACH: usize = 100;
        let is_lsf = self.marked_lines("#BSUB", REACH).next().is_some();
        let marker = if is_lsf { "#BSUB" } else { "#PBS" };
        let words = self.words(self.marked_lines(marker, REACH))?;
        let words: Vec<String> = words.iter().map(|word| word.to_string_lossy().into()).collect();
        let translation =
            if is_lsf { foreign::bsub(&words) } else { foreign::pbs(&words) }.map_err(|word| {
                Sbatch
                    .error(format_args!("Invalid argument: {word}"))
                    .hint(format_args!("write that {marker} line as #SBATCH, or add --ignore-pbs"))
            })?;
        if !translation.ignored.is_empty() {
            let ignored = translation.ignored.join(", ");
            *warnings +=
                &Failure::hint_line(format_args!("these {marker} options have no effect: {ignored}"));
        }
        Ok(translation.options.into_iter().map(Into::into).collect())
    }

    /// What follows `marker` on each line that starts with it, and the line's number, until more
    /// than `commands` commands have gone by.
    fn marked_lines(&self, marker: &'static str, commands: usize) -> impl Iterator<Item = (&[u8], usize)> {
        let mut seen = 0;
        let lines = self.text.split(|byte| *byte == b'\n').zip(1..).take_while(move |(line, _)| {
            seen += usize::from(line.trim_ascii_start().first().is_some_and(|first| *first != b'#'));
            seen <= commands
        });
        lines.filter_map(move |(line, number)| Some((line.strip_prefix(marker.as_bytes())?, number)))
    }

    fn words<'a>(&self, lines: impl Iterator<Item = (&'a [u8], usize)>) -> Result<Vec<OsString>, Failure> {
        let (mut words, mut size) = (Vec::new(), 0);
        for (line, number) in lines {
            size += line.len();
            Sbatch.within_limit("the text of the directives", size, MAX_SUBMIT_LINE_BYTES)?;
            split_words(line, &mut words).map_err(|quote| {
                let file = self.path.as_ref().map_or("stdin", |_| &self.name);
                let rest = String::from_utf8_lossy(quote.from);
                Sbatch.fatal(format_args!("{file}: line {number}: Unmatched `{}` in [{rest}]", quote.mark))
            })?;
        }
        Ok(words)
    }
}

fn check(text: &[u8]) -> Result<(), Failure> {
    let error = |lines: &[&str]| Failure {
        stderr: lines.iter().map(|line| Sbatch.error(line).stderr).collect(),
        code: 1,
    };
    Sbatch.within_limit("the batch script", text.len(), MAX_SCRIPT_BYTES)?;
    if text.is_empty() {
        Err(error(&["Batch script is empty!"]))
    } else if text.trim_ascii().is_empty() {
        Err(error(&["Batch script contains only whitespace!"]))
    } else if !text.starts_with(b"#!") {
        let failure = error(&[
            "This does not look like a batch script.  The first",
            "line must start with #! followed by the path to an interpreter.",
            "For instance: #!/bin/sh",
        ]);
        let marked = text.starts_with("\u{feff}".as_bytes());
        Err(if marked {
            failure.hint("the file starts with a byte order mark; save it without one")
        } else {
            failure
        })
    } else if text.contains(&0) {
        Err(error(&["The Slurm controller does not allow scripts that", r"contain a NULL character '\0'."]))
    } else if text.windows(2).any(|pair| pair == b"\r\n") {
        Err(error(&[
            r"Batch script contains DOS line breaks (\r\n)",
            r"instead of expected UNIX line breaks (\n).",
        ]))
    } else {
        Ok(())
    }
}

pub(super) struct OpenQuote<'a> {
    mark: char,
    /// The line from the end of the word before.
    from: &'a [u8],
}

/// Quotes group, a backslash escapes even within them, and a bare `#` or an empty word ends the line.
pub(super) fn split_words<'a>(mut rest: &'a [u8], words: &mut Vec<OsString>) -> Result<(), OpenQuote<'a>> {
    loop {
        let (mut word, mut quote) = (Vec::new(), None);
        let mut bytes = rest.trim_ascii_start().iter();
        let mut in_comment = false;
        while let Some(&byte) = bytes.as_slice().first() {
            if quote.is_none() && (byte.is_ascii_whitespace() || byte == b'#') {
                in_comment = byte == b'#';
                break;
            }
            bytes.next();
            match byte {
                b'\\' => word.extend(bytes.next()),
                b'"' | b'\'' if quote.is_none() => quote = Some(byte),
                _ if quote == Some(byte) => quote = None,
                _ => word.push(byte),
            }
        }
        if let Some(mark) = quote {
            return Err(OpenQuote { mark: mark.into(), from: rest });
        }
        let is_last = in_comment || word.is_empty();
        words.extend((!word.is_empty()).then(|| OsString::from_vec(word)));
        if is_last {
            return Ok(());
        }
        rest = bytes.as_slice();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn words(head: &str) -> Result<Vec<OsString>, String> {
        let script = Script::new(format!("#!/bin/sh\n{head}\n").into(), Some(Path::new("s.sh")));
        script.and_then(|script| script.directives(&mut String::new())).map_err(|failure| failure.stderr)
    }

    #[test]
    fn directives_are_split_as_slurm_splits_them() {
        for (head, expected) in [
            ("#SBATCH -J a # isn't read\n\n  # note\n#SBATCH\t-t 5", "-J|a|-t|5"),
            ("#SBATCH-J a#b -t 5", "-J|a"),
            (r##"#SBATCH a\ b a\#b "a\"b" 'a\b' "a'b"c '#'"##, "a b|a#b|a\"b|ab|a'bc|#"),
            ("#SBATCH -J \"\" -t 5", "-J"),
            (" #SBATCH -J a\n##SBATCH -J a\n#sbatch -J a\ntrue\n#SBATCH -J a", ""),
        ] {
            assert_eq!(words(head).unwrap().join("|".as_ref()), expected, "{head}");
        }
        assert_eq!(
            words("#SBATCH -J \"a").unwrap_err(),
            "sbatch: fatal: s.sh: line 2: Unmatched `\"` in [ \"a]\n"
        );
    }

    #[test]
    fn a_script_that_cannot_run_is_refused_with_the_cause() {
        let oversized = format!("#!{}", "x".repeat(MAX_SCRIPT_BYTES));
        for (text, cause) in [
            ("", "is empty"),
            (" \n", "only whitespace"),
            ("true\n", "must start with #!"),
            ("\u{feff}#!/bin/sh\n", "byte order mark"),
            ("#!/bin/sh\n\0", "NULL character"),
            ("#!/bin/sh\r\n", "DOS line breaks"),
            (&oversized, "limit of 4194304 bytes"),
        ] {
            assert!(Script::new(text.into(), None).unwrap_err().stderr.contains(cause), "{cause}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn escaping_each_letter_keeps_any_word(word in "[aé #'\"\\\\]{1,8}") {
            let escaped: String = word.chars().flat_map(|letter| ['\\', letter]).collect();
            prop_assert_eq!(words(&format!("#SBATCH {escaped}")).unwrap(), [word.as_str()]);
            let unescaped = words(&format!("#SBATCH {word}"));
            prop_assert!(unescaped.iter().flatten().all(|word| !word.is_empty()));
        }
    }
}
