//! Why a file cannot be used, shown with the lines at fault.

use std::path::PathBuf;
use std::{fmt, io};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use drover_slurm::conf::{MAX_PROBLEMS, Problem};

#[derive(Debug)]
pub enum Problems {
    Unreadable {
        path: PathBuf,
        cause: io::Error,
    },
    /// Never empty; in the order of their files and lines.
    Found(Vec<Problem>),
}

impl Problems {
    pub(crate) fn found(mut problems: Vec<Problem>) -> Self {
        problems.sort_by_cached_key(|problem| (problem.place.source.path.clone(), problem.place.span.start));
        Self::Found(problems)
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problems = match self {
            Self::Unreadable { path, cause } => return write!(f, "cannot read {}: {cause}", path.display()),
            Self::Found(problems) => problems,
        };
        match problems.len() {
            1 => write!(f, "the cluster file has a problem"),
            MAX_PROBLEMS => write!(f, "the cluster file has {MAX_PROBLEMS} problems or more"),
            count => write!(f, "the cluster file has {count} problems"),
        }?;
        problems.iter().try_for_each(|problem| write!(f, "\n\n{}", render(problem)))
    }
}

impl std::error::Error for Problems {}

fn render(Problem { place, message }: &Problem) -> String {
    /// The renderer's work grows with the line, of which it shows little.
    const LONGEST_LINE: usize = 4096;

    let (text, span) = (&place.source.text, &place.span);
    let start = text[..span.start].rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[start..].lines().next().unwrap_or("");
    let path = place.source.path.display().to_string();
    let title = Level::ERROR.primary_title(message);
    if line.len() > LONGEST_LINE {
        return format!(
            "{}\n --> {place}",
            Renderer::plain().render(&[annotate_snippets::Group::with_title(title)])
        );
    }
    let marked = (span.start - start).min(line.len())..(span.end - start).min(line.len());
    let snippet = Snippet::source(line)
        .line_start(place.line())
        .path(&path)
        .annotation(AnnotationKind::Primary.span(marked));
    Renderer::plain().render(&[title.element(snippet)])
}
