//! The file of `srun --multi-prog`: on each line, some ranks and the command that they run.

use std::ops::RangeInclusive;

use drover_model::IndexSet;
use drover_model::limits::MAX_TASKS;

use crate::values;

pub struct Programs(Vec<Program>);

struct Program {
    /// In the order written, which gives each rank its offset. `None` is all that have no line.
    ranks: Option<Vec<RangeInclusive<u32>>>,
    words: Vec<Vec<Letter>>,
}

#[derive(Clone, Copy)]
enum Letter {
    Byte(u8),
    Rank,
    Offset,
}

impl Programs {
    /// A fault comes with the number of its line.
    pub fn parse(text: &[u8]) -> Result<Self, (usize, &'static str)> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let (mut programs, mut named, mut line) = (Vec::new(), IndexSet::default(), Vec::new());
        let mut pieces = text.split(|&byte| byte == b'\n').zip(1..).peekable();
        while let Some((piece, number)) = pieces.next() {
            line.extend(piece.strip_suffix(b"\r").unwrap_or(piece));
            let continues = line.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
            if continues && !line.starts_with(b"#") && pieces.peek().is_some() {
                line.pop();
                continue;
            }
            let whole = std::mem::take(&mut line);
            let whole = whole.trim_ascii_start();
            if !whole.is_empty() && !whole.starts_with(b"#") {
                programs.push(Program::parse(whole, &mut named).map_err(|why| (number, why))?);
            }
        }
        Ok(Self(programs))
    }

    /// One more than the highest rank that is named.
    pub fn implied_tasks(&self) -> Option<u32> {
        self.0.iter().flat_map(|program| program.ranks.iter().flatten()).map(|range| range.end() + 1).max()
    }

    pub fn first_missing(&self, tasks: u32) -> Option<u32> {
        let named = self.named()?;
        (0..tasks).find(|&rank| !named.contains(rank))
    }

    /// `None` if a line is for all the rest.
    fn named(&self) -> Option<IndexSet> {
        let mut named = IndexSet::default();
        for program in &self.0 {
            program.ranks.as_ref()?.iter().for_each(|range| named.insert_range(range.clone()));
        }
        Some(named)
    }

    pub fn command(&self, rank: u32) -> Option<Vec<Vec<u8>>> {
        let (program, offset) = self.0.iter().find_map(|program| Some((program, program.offset(rank)?)))?;
        let spell = |letter: &Letter| match *letter {
            Letter::Byte(byte) => vec![byte],
            Letter::Rank => rank.to_string().into(),
            Letter::Offset => offset.to_string().into(),
        };
        Some(program.words.iter().map(|word| word.iter().flat_map(spell).collect()).collect())
    }
}

impl Program {
    fn parse(line: &[u8], named: &mut IndexSet) -> Result<Self, &'static str> {
        let (list, rest) = line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
        let ranks = (list != b"*")
            .then(|| ranks(list).ok_or("write ranks as in 0,2-5, or * for the rest"))
            .transpose()?;
        for range in ranks.iter().flatten() {
            let before = named.len();
            named.insert_range(range.clone());
            if named.len() - before <= range.end() - range.start() {
                return Err("a rank is named twice");
            }
        }
        let words = words(rest)?;
        if words.is_empty() { Err("the ranks have no program") } else { Ok(Self { ranks, words }) }
    }

    fn offset(&self, rank: u32) -> Option<u32> {
        let Some(ranges) = &self.ranks else { return Some(rank) };
        let at = ranges.iter().position(|range| range.contains(&rank))?;
        let before: u32 = ranges[..at].iter().map(|range| range.end() - range.start() + 1).sum();
        Some(before + rank - ranges[at].start())
    }
}

fn ranks(list: &[u8]) -> Option<Vec<RangeInclusive<u32>>> {
    let range = |text: &str| {
        let (low, high) = text.split_once('-').unwrap_or((text, text));
        let (low, high) = (values::number(low)?, values::number(high)?);
        (low <= high && high < MAX_TASKS).then_some(low..=high)
    };
    str::from_utf8(list).ok()?.split(',').map(range).collect()
}

/// Single quotes and a backslash keep text as it is. Double quotes are ordinary letters.
fn words(text: &[u8]) -> Result<Vec<Vec<Letter>>, &'static str> {
    let (mut words, mut word, mut is_quoted) = (Vec::new(), None::<Vec<Letter>>, false);
    let mut bytes = text.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        let letter = match byte {
            0 => return Err("it holds a NUL byte; save the file as UTF-8"),
            b'\'' => {
                is_quoted = !is_quoted;
                None
            }
            _ if is_quoted => Some(Letter::Byte(byte)),
            _ if byte.is_ascii_whitespace() => {
                words.extend(word.take());
                continue;
            }
            b'\\' => bytes.next().map(Letter::Byte),
            b'%' if bytes.next_if_eq(&b't').is_some() => Some(Letter::Rank),
            b'%' if bytes.next_if_eq(&b'o').is_some() => Some(Letter::Offset),
            _ => Some(Letter::Byte(byte)),
        };
        word.get_or_insert_default().extend(letter);
    }
    words.extend(word);
    if is_quoted { Err("a quote is not closed") } else { Ok(words) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(text: &str, rank: u32) -> Option<String> {
        let words = Programs::parse(text.as_bytes()).unwrap().command(rank)?;
        Some(String::from_utf8(words.join(&b'|')).unwrap())
    }

    #[test]
    fn each_rank_gets_its_line_however_the_file_was_saved() {
        let clean = "# note\n4-5,1 echo %t:%o '%t a' b\\ c\n0 first \\\n more\n* rest %o\n";
        let untidy =
            format!("\u{feff}{}", clean.replace('\n', "\r\n").replace("echo ", "\techo\t")) + "\r\n \r\n";
        for text in [clean, &untidy] {
            assert_eq!(command(text, 1).unwrap(), "echo|1:2|%t a|b c");
            assert_eq!(command(text, 0).unwrap(), "first|more");
            assert_eq!(command(text, 3).unwrap(), "rest|3");
        }
        assert_eq!(command("0 a", 1), None);
    }

    #[test]
    fn a_fault_names_its_line() {
        for text in ["\n3-1 a", "0 a\n0-1 b", "\nx a", "#\n0", "\n0 'a", "\n0-4294967295 a", "\n0 a\0"] {
            assert_eq!(Programs::parse(text.as_bytes()).err().map(|(line, _)| line), Some(2), "{text:?}");
        }
    }

    #[test]
    fn the_ranks_imply_a_count_and_must_cover_it() {
        let programs = Programs::parse(b"0 a\n2-3 b").unwrap();
        assert_eq!((programs.implied_tasks(), programs.first_missing(4)), (Some(4), Some(1)));
        let programs = Programs::parse(b"0 a\n* b").unwrap();
        assert_eq!((programs.implied_tasks(), programs.first_missing(4)), (Some(1), None));
    }
}
