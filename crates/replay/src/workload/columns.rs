//! Cuts the lines of `sacct` into cells, whether they are delimited or padded.

use std::collections::HashMap;
use std::ops::Range;

/// Users write these, and `sacct` does not escape a delimiter in them.
#[rustfmt::skip]
const FREE_TEXT: [&str; 11] = [
    "AdminComment", "Comment", "Constraints", "Extra", "JobName", "StdErr", "StdIn", "StdOut", "SubmitLine",
    "SystemComment", "WorkDir",
];

/// Bounds the search for the end of a quoted cell.
const MAX_DELIMITERS_IN_CELL: usize = 256;

enum Layout {
    Delimited(String),
    /// Empty until the line of dashes has been read.
    Padded(Vec<Range<usize>>),
}

pub struct Columns {
    header: String,
    layout: Layout,
    count: usize,
    /// By name, in lower case.
    places: HashMap<String, usize>,
}

impl Columns {
    pub fn new(line: &str) -> Self {
        let header = line.replace('"', "");
        let rest = header.trim().trim_start_matches(char::is_alphanumeric);
        let gap = rest[..rest.find(char::is_alphanumeric).unwrap_or(rest.len())].trim_matches(' ');
        let (layout, names) = match gap {
            "" => (Layout::Padded(Vec::new()), Vec::from_iter(header.split_whitespace())),
            _ => (Layout::Delimited(gap.into()), Vec::from_iter(header.split(gap))),
        };
        let places = names.iter().enumerate().map(|(at, name)| (name.trim().to_lowercase(), at)).collect();
        Self { header: line.trim().into(), layout, count: names.len(), places }
    }

    pub fn place(&self, name: &str) -> Option<usize> {
        self.places.get(&name.to_lowercase()).copied()
    }

    pub fn is_padded(&self) -> bool {
        matches!(self.layout, Layout::Padded(_))
    }

    /// Each way of reading the line: none if it is no row, and several if free text holds the delimiter.
    pub fn cut<'a>(&mut self, line: &'a str) -> Result<Vec<Vec<&'a str>>, String> {
        // Listings of several periods are often joined.
        if line.trim() == self.header {
            return Ok(Vec::new());
        }
        match &mut self.layout {
            Layout::Padded(spans) if line.chars().all(|letter| letter == '-' || letter == ' ') => {
                let starts =
                    line.match_indices('-').map(|(at, _)| at).filter(|at| !line[..*at].ends_with('-'));
                *spans =
                    starts.map(|at| at..line[at..].find(' ').map_or(line.len(), |end| at + end)).collect();
                match spans.len() == self.count {
                    true => Ok(Vec::new()),
                    false => Err("the dashes do not match the header; `sacct -P` avoids that".into()),
                }
            }
            Layout::Padded(spans) if spans.is_empty() => {
                Err("the header has no line of dashes beneath it, and no delimiter; use `sacct -P`".into())
            }
            Layout::Padded(spans) => {
                // Slurm pads by bytes, but a file may have been through an editor or another encoding.
                let by_letters = |at| line.char_indices().nth(at).map_or(line.len(), |(at, _)| at);
                let cells =
                    padded(line, spans, |at| at.min(line.len())).or_else(|| padded(line, spans, by_letters));
                Ok(vec![cells.ok_or("its cells do not line up with the header; `sacct -P` avoids that")?])
            }
            Layout::Delimited(delimiter) => {
                let delimiter = delimiter.clone();
                self.delimited(line, &delimiter)
            }
        }
    }

    fn delimited<'a>(&self, line: &'a str, delimiter: &str) -> Result<Vec<Vec<&'a str>>, String> {
        let saved = line.contains('"').then(|| quoted(line, delimiter)).flatten();
        let saved = saved.filter(|cells| cells.len() == self.count);
        let cells = saved.unwrap_or_else(|| Vec::from_iter(line.split(delimiter)));
        if cells.iter().all(|cell| cell.trim().is_empty()) {
            return Ok(Vec::new());
        }
        let excess = cells.len().saturating_sub(self.count);
        if cells.len() == self.count {
            return Ok(vec![cells]);
        }
        let joined = |place: usize| {
            let length =
                |cells: &[&str]| cells.iter().map(|cell| cell.len() + delimiter.len()).sum::<usize>();
            let text = &line[length(&cells[..place])..length(&cells[..=place + excess]) - delimiter.len()];
            [&cells[..place], &[text], &cells[place + excess + 1..]].concat()
        };
        // Lists of resources and partitions hold commas too.
        let is_in_text = excess > 0 && delimiter != ",";
        let texts = FREE_TEXT.iter().filter_map(|name| self.place(name)).filter(|_| is_in_text);
        Some(Vec::from_iter(texts.map(joined))).filter(|readings| !readings.is_empty()).ok_or_else(|| {
            let advice = if excess > 0 {
                "choose a --delimiter that no cell holds"
            } else {
                "it may be cut short, or a cell may hold a line break"
            };
            format!("it has {} cells, and the header has {}; {advice}", cells.len(), self.count)
        })
    }
}

/// The cells as a spreadsheet saves them. A quote within one stays doubled, since no cell that is used has any.
fn quoted<'a>(line: &'a str, delimiter: &str) -> Option<Vec<&'a str>> {
    let (mut cells, mut rest) = (Vec::new(), Some(line));
    while let Some(text) = rest {
        let is_closed =
            |at: &usize| !text.starts_with('"') || text[..*at].matches('"').count().is_multiple_of(2);
        let end =
            text.match_indices(delimiter).map(|(at, _)| at).take(MAX_DELIMITERS_IN_CELL).find(is_closed);
        let cell = &text[..end.unwrap_or(text.len())];
        cells.push(cell.strip_prefix('"').map_or(Some(cell), |inner| inner.strip_suffix('"'))?);
        rest = end.map(|end| &text[end + delimiter.len()..]);
    }
    Some(cells)
}

/// `None` unless there is a blank after each cell, and nothing after the last.
fn padded<'a>(
    line: &'a str,
    spans: &[Range<usize>],
    offset: impl Fn(usize) -> usize,
) -> Option<Vec<&'a str>> {
    let cell = |span: &Range<usize>| {
        line.get(offset(span.end)..).filter(|rest| rest.is_empty() || rest.starts_with(' '))?;
        line.get(offset(span.start)..offset(span.end))
    };
    line.get(offset(spans.last()?.end)..).filter(|rest| rest.trim().is_empty())?;
    spans.iter().map(cell).collect()
}
