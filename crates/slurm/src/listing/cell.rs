//! One value in a table, which can be both printed and sorted.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;

use drover_model::hostlist::natural_order;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cell<'a> {
    Number(i64),
    /// Text that sorts by the quantity that it stands for.
    Ranked(i64, Cow<'a, str>),
    /// A host list, which sorts by its first host, `n2` before `n10`.
    Hosts(String),
    Text(Cow<'a, str>),
}

impl<'a> Cell<'a> {
    pub fn number(value: impl TryInto<i64>) -> Self {
        Self::Number(value.try_into().unwrap_or(i64::MAX))
    }

    pub fn ranked(rank: impl TryInto<i64>, text: impl Into<Cow<'a, str>>) -> Self {
        Self::Ranked(rank.try_into().unwrap_or(i64::MAX), text.into())
    }

    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(text.into())
    }

    /// `text`, or `absent` if it is empty.
    pub fn text_or(text: impl Into<Cow<'a, str>>, absent: &'static str) -> Self {
        let text = text.into();
        Self::Text(if text.is_empty() { absent.into() } else { text })
    }

    pub fn number_or(value: Option<u32>, absent: &'static str) -> Self {
        value.map_or(Self::text(absent), Self::number)
    }

    pub fn write(&self, out: &mut String) {
        match self {
            Self::Number(number) => out.push_str(itoa::Buffer::new().format(*number)),
            Self::Ranked(_, text) | Self::Text(text) => out.push_str(text),
            Self::Hosts(list) => out.push_str(list),
        }
    }

    fn order(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Ranked(a, _), Self::Ranked(b, _)) => a.cmp(b),
            (Self::Hosts(a), Self::Hosts(b)) => natural_order(a, b),
            _ => self.cmp(other),
        }
    }

    fn into_sort_key(self) -> Self {
        match self {
            // Rows with no hosts go last, as text does.
            Self::Hosts(list) if list.is_empty() => Self::text(list),
            Self::Hosts(list) => {
                let first = list.split(',').next().unwrap_or_default();
                Self::Hosts(match first.split_once('[') {
                    Some((prefix, range)) => {
                        prefix.chars().chain(range.chars().take_while(char::is_ascii_digit)).collect()
                    }
                    None => first.into(),
                })
            }
            other => other,
        }
    }
}

/// A stable sort, so sorting by the last key first orders the rows by all their keys.
pub fn sort_by_cell<'a, R: Copy>(rows: &mut [R], descending: bool, key: impl Fn(R) -> Cell<'a>) {
    let order = |a: &Cell, b: &Cell| if descending { b.order(a) } else { a.order(b) };
    // Neighbours mostly have the same key, so whole stretches are sorted.
    let mut stretches = Vec::<(Cell, Range<usize>)>::new();
    for (position, row) in rows.iter().enumerate() {
        let key = key(*row).into_sort_key();
        match stretches.last_mut() {
            Some((last, stretch)) if order(last, &key).is_eq() => stretch.end += 1,
            _ => stretches.push((key, position..position + 1)),
        }
    }
    if stretches.is_sorted_by(|(a, _), (b, _)| order(a, b).is_le()) {
        return;
    }
    stretches.sort_by(|(a, _), (b, _)| order(a, b));
    let sorted = Vec::from_iter(stretches.into_iter().map(|(_, stretch)| &rows[stretch])).concat();
    rows.copy_from_slice(&sorted);
}

/// The letters of a `--sort` list, last first, each with the character before it, such as `-`.
pub fn sort_keys(list: &str) -> impl Iterator<Item = (char, char)> + '_ {
    let before = list.chars().rev().skip(1).chain(['+']);
    list.chars().rev().zip(before).filter(|(letter, _)| !",+-#".contains(*letter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_lists_sort_by_their_first_host() {
        let mut lists = ["n10", "", "n[2-3,11]", "g1,n1"];
        sort_by_cell(&mut lists, false, |list| Cell::Hosts(list.into()));
        assert_eq!(lists, ["g1,n1", "n[2-3,11]", "n10", ""]);
    }

    #[test]
    fn rows_with_the_same_key_keep_their_order_either_way() {
        let mut rows = ["b1", "b2", "a3", "c4", "a5", "a6", "b7"];
        sort_by_cell(&mut rows, false, |row| Cell::text(&row[..1]));
        assert_eq!(rows, ["a3", "a5", "a6", "b1", "b2", "b7", "c4"]);
        sort_by_cell(&mut rows, true, |row| Cell::text(&row[..1]));
        assert_eq!(rows, ["c4", "b1", "b2", "b7", "a3", "a5", "a6"]);
    }

    #[test]
    fn a_sign_belongs_to_the_next_letter() {
        assert_eq!(sort_keys("#P,-ti").collect::<Vec<_>>(), [('i', 't'), ('t', '-'), ('P', '#')]);
    }
}
