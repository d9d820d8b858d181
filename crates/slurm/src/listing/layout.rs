//! The `-o` and `-O` formats.

use std::iter::repeat_n;

use super::{Cell, Sink};
use crate::Failure;

/// The width of an `-O` field that names none.
const NAMED_WIDTH: usize = 20;
const MAX_WIDTH: usize = 65_535;
/// Output goes to the sink in pieces of about this size, so memory does not grow with the table.
const PIECE: usize = 1 << 16;

/// Something that a table can show. `V` finds its value in a row.
#[derive(Debug)]
pub struct Field<V> {
    /// For `-O`, in any case.
    pub name: &'static str,
    /// For `-o` and `--sort`.
    pub letter: Option<char>,
    pub header: &'static str,
    pub(crate) value: V,
}

impl<V> Field<V> {
    pub(crate) fn with_letter(fields: &'static [Self], letter: char) -> Option<&'static Self> {
        fields.iter().find(|field| field.letter == Some(letter))
    }

    /// Every letter in `%all`'s order: the small ones, then the capitals.
    pub(crate) fn letters(fields: &'static [Self]) -> impl Iterator<Item = char> {
        ('a'..='z').chain('A'..='Z').filter(move |letter| Self::with_letter(fields, *letter).is_some())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Format {
    /// `-o`: `%[[.]size]letter[suffix]`, over and over.
    Letters(String),
    /// `-O`: `name[:[.][size][suffix]]`, between commas.
    Names(String),
}

#[derive(Debug)]
struct Column<V: 'static> {
    field: &'static Field<V>,
    /// Longer values are cut. Zero takes whatever the value needs.
    width: usize,
    right: bool,
    /// Whether its header, and its values, run on past the width rather than being cut.
    spills: (bool, bool),
    suffix: String,
}

#[derive(Debug)]
pub struct Layout<V: 'static> {
    prefix: String,
    columns: Vec<Column<V>>,
    /// The letters or names that are no field. Slurm reports them and prints the rest.
    pub unknown: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a field may be at most {MAX_WIDTH} characters wide")]
pub struct TooWide;

/// Splits `[.][size]` off the front: whether to justify right, the width, and the rest.
fn size(text: &str) -> Result<(bool, usize, &str), TooWide> {
    let sized = text.strip_prefix('.').unwrap_or(text);
    let rest = sized.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let width = match &sized[..sized.len() - rest.len()] {
        "" => 0,
        digits => digits.parse().ok().filter(|width| *width <= MAX_WIDTH).ok_or(TooWide)?,
    };
    Ok((text.starts_with('.'), width, rest))
}

impl<V> Layout<V> {
    pub fn new(fields: &'static [Field<V>], format: &Format) -> Result<Self, TooWide> {
        let mut layout = Self { prefix: String::new(), columns: Vec::new(), unknown: Vec::new() };
        match format {
            Format::Letters(format) => layout.read_letters(fields, format)?,
            Format::Names(format) => layout.read_names(fields, format)?,
        }
        Ok(layout)
    }

    fn read_letters(&mut self, fields: &'static [Field<V>], format: &str) -> Result<(), TooWide> {
        let mut pieces = format.split('%');
        self.add_text(pieces.next().unwrap_or_default());
        for piece in pieces.filter(|piece| !piece.is_empty()) {
            let (right, width, rest) = size(piece)?;
            let mut suffix = rest.chars();
            let letter = suffix.next();
            if let Some(field) = letter.and_then(|letter| Field::with_letter(fields, letter)) {
                self.columns.push(Column {
                    field,
                    width,
                    right,
                    spills: (false, false),
                    suffix: suffix.collect(),
                });
            } else {
                self.unknown.push(letter.into_iter().collect());
                self.add_text(&format!("%{piece}"));
            }
        }
        Ok(())
    }

    fn read_names(&mut self, fields: &'static [Field<V>], format: &str) -> Result<(), TooWide> {
        for piece in format.split(',').filter(|piece| !piece.is_empty()) {
            let (name, (right, width, suffix)) = match piece.split_once(':') {
                Some((name, rest)) => (name, size(rest)?),
                None => (piece, (false, NAMED_WIDTH, "")),
            };
            if let Some(field) = fields.iter().find(|field| field.name.eq_ignore_ascii_case(name)) {
                self.columns.push(Column {
                    field,
                    width,
                    right,
                    spills: (false, false),
                    suffix: suffix.into(),
                });
            } else {
                self.unknown.push(name.into());
                self.add_text(suffix);
            }
        }
        Ok(())
    }

    fn add_text(&mut self, text: &str) {
        self.columns.last_mut().map_or(&mut self.prefix, |column| &mut column.suffix).push_str(text);
    }

    pub fn fields(&self) -> impl Iterator<Item = &'static Field<V>> + '_ {
        self.columns.iter().map(|column| column.field)
    }

    pub fn shows_any(&self, names: &[&str]) -> bool {
        self.fields().any(|field| names.contains(&field.name))
    }

    /// Widens the columns of that field, unless they already take whatever they need.
    pub fn widen(&mut self, name: &str, width: usize) {
        for column in self.columns.iter_mut().filter(|column| column.field.name == name && column.width > 0) {
            column.width = column.width.max(width);
        }
    }

    /// Slurm does not cut the headers of some fields, or the values of others, if they are justified right.
    pub fn spill(&mut self, headers: &[&str], values: &[&str]) {
        for column in self.columns.iter_mut().filter(|column| column.right) {
            column.spills = (headers.contains(&column.field.name), values.contains(&column.field.name));
        }
    }

    pub fn write_table<'a, R: Copy>(
        &self,
        with_header: bool,
        rows: &[R],
        cell: impl Fn(&V, R) -> Cell<'a>,
        sink: Sink,
    ) -> Result<(), Failure> {
        let mut out = String::new();
        if with_header {
            self.write_line(&mut out, true, |field| Cell::text(field.header), sink)?;
        }
        for row in rows {
            self.write_line(&mut out, false, |field| cell(&field.value, *row), sink)?;
        }
        sink(&out)
    }

    fn write_line<'a>(
        &self,
        out: &mut String,
        is_header: bool,
        cell: impl Fn(&Field<V>) -> Cell<'a>,
        sink: Sink,
    ) -> Result<(), Failure> {
        out.push_str(&self.prefix);
        for column in &self.columns {
            if out.len() >= PIECE {
                sink(out)?;
                out.clear();
            }
            let start = out.len();
            cell(column.field).write(out);
            column.fit(out, start, is_header);
            out.push_str(&column.suffix);
        }
        out.push('\n');
        Ok(())
    }
}

impl<V> Column<V> {
    /// Cuts or pads the value that begins at `start`. Widths count bytes, as Slurm's do.
    fn fit(&self, out: &mut String, start: usize, is_header: bool) {
        const SPACES: &str = "                                ";
        if self.width == 0 {
            return;
        }
        let (end, text) = (start + self.width, &out[start..]);
        let is_word = || text.starts_with('(') || matches!(text, "UNLIMITED" | "INVALID");
        match if is_header { self.spills.0 } else { self.spills.1 && !is_word() } {
            true if out.len() > end => return,
            // Slurm prints this word whole or not at all, unless it is justified right.
            _ if out.len() > end && !self.right && text == "(null)" => out.truncate(start),
            // The default partition keeps its mark.
            _ if out.len() > end && self.field.name == "Partition" && text.ends_with('*') => {
                out.truncate(out.floor_char_boundary(end - 1));
                out.push('*');
            }
            _ => {}
        }
        out.truncate(out.floor_char_boundary(end));
        let (at, missing) = (if self.right { start } else { out.len() }, end - out.len());
        match SPACES.get(..missing) {
            Some(spaces) => out.insert_str(at, spaces),
            None => out.insert_str(at, &repeat_n(' ', missing).collect::<String>()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    static FIELDS: [Field<&str>; 2] = [
        Field { name: "Name", letter: Some('j'), header: "NAME", value: "tréin" },
        Field { name: "JobID", letter: Some('i'), header: "JOBID", value: "25" },
    ];

    fn table(format: Format) -> Result<(String, Vec<String>), TooWide> {
        let layout = Layout::new(&FIELDS, &format)?;
        let mut text = String::new();
        let mut sink = |piece: &str| {
            text += piece;
            Ok(())
        };
        layout.write_table(true, &[()], |value, ()| Cell::text(*value), &mut sink).unwrap();
        Ok((text, layout.unknown))
    }

    #[test]
    fn letters_take_a_width_a_side_and_a_suffix() {
        for (format, expected, unknown) in [
            ("%8i|%.8i|%3i|%.0i", "JOBID   |   JOBID|JOB|JOBID\n25      |      25|25 |25\n", &[][..]),
            ("a%%%ib%", "aJOBIDb\na25b\n", &[]),
            ("%3j|", "NAM|\ntr |\n", &[]),
            ("%i %!x %-5i", "JOBID %!x %-5i\n25 %!x %-5i\n", &["!", "-"]),
            ("", "\n\n", &[]),
        ] {
            let (text, reported) = table(Format::Letters(format.into())).unwrap();
            assert_eq!((&*text, reported), (expected, unknown.iter().map(|&name| name.into()).collect()));
        }
        assert_eq!(table(Format::Letters("%99999999999999999999i".into())), Err(TooWide));
    }

    #[test]
    fn names_are_twenty_wide_unless_they_have_a_colon() {
        let (text, unknown) = table(Format::Names("jobid,bogus:4x,,JOBID:.6ab,jobid:|".into())).unwrap();
        assert_eq!(text, "JOBID               x JOBIDabJOBID|\n25                  x    25ab25|\n");
        assert_eq!(unknown, ["bogus"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_format_gives_two_lines_or_an_error(format in "(name|[%.:,0-9ijé-]){0,20}") {
            for format in [Format::Letters(format.clone()), Format::Names(format)] {
                prop_assert!(table(format).ok().is_none_or(|(text, _)| text.matches('\n').count() == 2));
            }
        }
    }
}
