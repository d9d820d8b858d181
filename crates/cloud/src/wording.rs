//! Parts of the messages that users are shown.

const MAX_QUOTED_CHARS: usize = 500;

pub fn listed(names: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(names.into_iter().map(|name| name.to_string())).join(", ")
}

/// The start of what a server or a program has said.
pub fn excerpt(said: &[u8]) -> String {
    String::from_utf8_lossy(said).trim().chars().take(MAX_QUOTED_CHARS).collect()
}
