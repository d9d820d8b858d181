//! A fault in a cluster file, and where it is. Blueprints report theirs the same way.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use drover_model::ClusterConfig;

/// Past this many, a file is not worth reading further.
pub const MAX_PROBLEMS: usize = 100;
/// Messages quote the file, whose words may be of any length.
const MAX_MESSAGE_CHARS: usize = 700;

#[derive(Debug)]
pub struct Source {
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    /// Drops a byte order mark, and ends every line with `\n`.
    pub fn new(path: impl Into<PathBuf>, text: &str) -> Arc<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Arc::new(Self { path: path.into(), text })
    }

    /// The span is cut to lie within the text, on character boundaries.
    pub fn place(self: &Arc<Self>, span: Range<usize>) -> Place {
        let start = self.text.floor_char_boundary(span.start);
        Place { source: self.clone(), span: start..self.text.ceil_char_boundary(span.end).max(start) }
    }
}

#[derive(Clone, Debug)]
pub struct Place {
    pub source: Arc<Source>,
    /// In bytes.
    pub span: Range<usize>,
}

impl Place {
    /// Counted from 1.
    pub fn line(&self) -> usize {
        self.source.text[..self.span.start].matches('\n').count() + 1
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.source.path.display(), self.line())
    }
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub place: Place,
    /// What is wrong, then the fix.
    pub message: String,
}

/// What reading a file turned up besides its value.
#[derive(Debug, Default)]
pub struct Findings {
    /// At most `MAX_PROBLEMS`.
    pub problems: Vec<Problem>,
    /// Things that the file's author should know, which do not stop it from being used.
    pub notes: Vec<String>,
    /// Where each pattern for a site script stands. Reading those files is left to the caller.
    pub scripts: BTreeMap<String, Place>,
}

impl Findings {
    pub fn problem(&mut self, place: &Place, message: impl Into<String>) {
        let message = shorten(message.into());
        let repeats = |known: &Problem| {
            known.place.span == place.span
                && known.place.source.path == place.source.path
                && known.message == message
        };
        if !self.is_full() && !self.problems.iter().any(repeats) {
            self.problems.push(Problem { place: place.clone(), message });
        }
    }

    pub fn note(&mut self, place: &Place, message: impl Into<String>) {
        if self.notes.len() < MAX_PROBLEMS {
            self.notes.push(format!("{place}: {}", shorten(message.into())));
        }
    }

    /// The value, or `None` with the error recorded as a problem.
    pub fn check<T>(&mut self, place: &Place, result: Result<T, String>) -> Option<T> {
        result.map_err(|message| self.problem(place, message)).ok()
    }

    pub fn is_full(&self) -> bool {
        self.problems.len() >= MAX_PROBLEMS
    }
}

/// A cluster as far as its file could be read. It is fit for use only if there is no problem.
#[derive(Debug)]
pub struct Parsed {
    pub config: ClusterConfig,
    pub findings: Findings,
}

/// Keeps both ends, since the fix comes last.
fn shorten(message: String) -> String {
    if message.len() <= MAX_MESSAGE_CHARS {
        return message;
    }
    let head = message.floor_char_boundary(MAX_MESSAGE_CHARS / 2);
    let tail = message.ceil_char_boundary(message.len() - MAX_MESSAGE_CHARS / 2);
    format!("{}...{}", &message[..head], &message[tail..])
}

/// "; did you mean `x`?" if one of `known` is a slip of the hand away from `word`, else nothing.
pub fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LONGEST: usize = 64;
    if word.len() > LONGEST {
        return String::new();
    }
    let word = word.to_lowercase();
    known
        .into_iter()
        .filter(|name| name.len() <= LONGEST)
        .map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name))
        .filter(|(distance, name)| *distance <= name.len().max(word.len()) / 3)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| format!("; did you mean `{name}`?"))
        .unwrap_or_default()
}
