//! The columns that the commands of accounting print: fixed in width, or set apart by a delimiter.

use std::iter::repeat_n;

/// The widest column that `%N` may ask for.
const MAX_WIDTH: u32 = 65_535;

/// A value, and what becomes of it in a column that is too narrow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cell {
    /// Cut short, ending in `+`.
    Text(String),
    /// Cut short with no mark.
    Clipped(String),
    /// Printed in full, as part of a number would mislead.
    Whole(String),
    /// Replaced by `#`s.
    Date(String),
}

impl Cell {
    pub const BLANK: Self = Self::Text(String::new());

    pub fn text(value: impl ToString) -> Self {
        Self::Text(value.to_string())
    }

    pub fn whole(value: impl ToString) -> Self {
        Self::Whole(value.to_string())
    }

    fn as_str(&self) -> &str {
        let (Self::Text(text) | Self::Clipped(text) | Self::Whole(text) | Self::Date(text)) = self;
        text
    }

    /// A negative `width` justifies to the left.
    fn write_fitted(&self, width: i32, out: &mut String) {
        let (text, room) = (self.as_str(), width.unsigned_abs() as usize);
        match (room.checked_sub(text.chars().count()), self) {
            (Some(spare), _) if width < 0 => out.extend(text.chars().chain(repeat_n(' ', spare))),
            (Some(spare), _) => out.extend(repeat_n(' ', spare).chain(text.chars())),
            (None, Self::Whole(_)) => *out += text,
            (None, Self::Date(_)) => out.extend(repeat_n('#', room)),
            (None, Self::Text(_)) if room > 0 => out.extend(text.chars().take(room - 1).chain(['+'])),
            (None, _) => out.extend(text.chars().take(room)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column {
    pub header: &'static str,
    /// Negative if justified to the left.
    pub width: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    #[default]
    Fixed,
    /// `-p`: a delimiter after each field.
    Terminated,
    /// `-P`: a delimiter between fields.
    Separated,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Style {
    pub layout: Layout,
    pub delimiter: String,
    pub header: bool,
}

impl Default for Style {
    fn default() -> Self {
        Self { layout: Layout::Fixed, delimiter: "|".into(), header: true }
    }
}

impl Style {
    pub fn write_header(&self, columns: impl Iterator<Item = Column> + Clone, out: &mut String) {
        if !self.header {
            return;
        }
        self.write_row(columns.clone().map(|column| (column, Cell::Clipped(column.header.into()))), out);
        if self.layout == Layout::Fixed {
            let rule = |column: Column| Cell::Whole("-".repeat(column.width.unsigned_abs() as usize));
            self.write_row(columns.map(|column| (column, rule(column))), out);
        }
    }

    pub fn write_row(&self, cells: impl Iterator<Item = (Column, Cell)>, out: &mut String) {
        for (position, (column, cell)) in cells.enumerate() {
            match self.layout {
                Layout::Fixed => {
                    cell.write_fitted(column.width, out);
                    out.push(' ');
                }
                Layout::Terminated => out.extend([cell.as_str(), &self.delimiter]),
                Layout::Separated if position == 0 => *out += cell.as_str(),
                Layout::Separated => out.extend([&self.delimiter, cell.as_str()]),
            }
        }
        out.push('\n');
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("Invalid field width in \"{0}\": expected a number from -{MAX_WIDTH} to {MAX_WIDTH}")]
pub struct WidthError(String);

/// The name and the width in `NAME`, `NAME%N` or `NAME%-N`. What follows the digits is passed over.
pub fn split_width(entry: &str) -> Result<(&str, Option<i32>), WidthError> {
    let Some((name, width)) = entry.split_once('%') else { return Ok((entry, None)) };
    let sign = usize::from(width.starts_with(['-', '+']));
    let digits = width.bytes().skip(sign).take_while(u8::is_ascii_digit).count();
    match width[..sign + digits].parse::<i32>() {
        Ok(width) if width.unsigned_abs() <= MAX_WIDTH => Ok((name, Some(width))),
        _ => Err(WidthError(entry.into())),
    }
}

/// Whether `given` is the start of `word`, in any case.
pub fn abbreviates(given: &str, word: &str) -> bool {
    !given.is_empty() && word.get(..given.len()).is_some_and(|start| start.eq_ignore_ascii_case(given))
}

/// Whether `given` is at least the `shortest` first letters of `name`.
pub fn stands_for(given: &str, name: &str, shortest: usize) -> bool {
    given.len() >= shortest && abbreviates(given, name)
}

/// The entries of a list with commas, less any quotes round them.
pub fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(|entry| entry.trim_matches(['"', '\''])).filter(|entry| !entry.is_empty())
}

/// The names of fields, four to a line.
pub fn name_listing<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let padded: Vec<_> = names.map(|name| format!("{name:<19}")).collect();
    padded.chunks(4).map(|line| line.join(" ") + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_cell_fits_its_column_in_its_own_way() {
        for (cell, width, expected) in [
            (Cell::text("root"), 6, "  root"),
            (Cell::text("root"), -6, "root  "),
            (Cell::text("root"), 4, "root"),
            (Cell::text("root"), 3, "ro+"),
            (Cell::text("root"), -1, "+"),
            (Cell::text("root"), 0, ""),
            (Cell::text("größer"), 4, "grö+"),
            (Cell::whole("00:00:02"), 4, "00:00:02"),
            (Cell::Date("2025-06-11T12:00:00".into()), 5, "#####"),
            (Cell::Clipped("Unknown".into()), 3, "Unk"),
        ] {
            let mut out = String::new();
            cell.write_fitted(width, &mut out);
            assert_eq!(out, expected);
        }
    }

    #[test]
    fn headers_follow_the_layout() {
        let columns = [Column { header: "JobID", width: -6 }, Column { header: "State", width: 3 }];
        for (layout, expected) in [
            (Layout::Fixed, "JobID  Sta \n------ --- \n"),
            (Layout::Terminated, "JobID;State;\n"),
            (Layout::Separated, "JobID;State\n"),
        ] {
            let mut out = String::new();
            Style { layout, delimiter: ";".into(), header: true }.write_header(columns.into_iter(), &mut out);
            assert_eq!(out, expected);
        }
    }

    #[test]
    fn widths_are_bounded_numbers() {
        assert_eq!(split_width("user"), Ok(("user", None)));
        assert_eq!(split_width("user%-8"), Ok(("user", Some(-8))));
        assert_eq!(split_width("user%5x"), Ok(("user", Some(5))));
        for entry in ["user%", "user%é", "user%65536", "user%-99999999999"] {
            assert_eq!(split_width(entry), Err(WidthError(entry.into())));
        }
    }
}
