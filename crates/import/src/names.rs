//! Names that a blueprint accepts, made from any text.

use std::collections::HashMap;

/// Leaves room in a host name for a node's number.
const LONGEST: usize = 48;

/// The text with `-` for whatever a name may not hold, or `fallback` if nothing is left.
pub fn legal(text: &str, fallback: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c));
    let mut name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    name.truncate(LONGEST);
    let name = name.trim_matches(['-', '.']);
    if name.is_empty() { fallback } else { name }.to_owned()
}

/// The names of one kind of thing, such as pools. No two differ only in letter case.
#[derive(Default)]
pub struct Names {
    /// Each name in lower case, with the last number that was put after it.
    taken: HashMap<String, u32>,
}

impl Names {
    /// A legal name like `wanted`, with a number if that is taken.
    pub fn claim(&mut self, wanted: &str) -> String {
        let stem = legal(wanted, "unnamed");
        let key = stem.to_ascii_lowercase();
        let (mut name, mut number) = (stem.clone(), self.taken.get(&key).copied().unwrap_or(1));
        while self.taken.contains_key(&name.to_ascii_lowercase()) {
            number += 1;
            name = format!("{stem}-{number}");
        }
        self.taken.insert(name.to_ascii_lowercase(), 1);
        self.taken.insert(key, number);
        name
    }
}
