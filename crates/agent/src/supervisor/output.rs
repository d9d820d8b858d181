//! Cuts a task's output into pieces that can be mixed with other tasks'.

use drover_wire::task_io::CHUNK_BYTES;

pub struct Lines {
    label: Option<String>,
    unbuffered: bool,
    unfinished: Vec<u8>,
}

impl Lines {
    pub fn new(label: Option<String>, unbuffered: bool) -> Self {
        Self { label, unbuffered, unfinished: Vec::new() }
    }

    /// Takes more output, and returns what can be passed on.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let held = self.unfinished.len();
        self.unfinished.extend(bytes);
        let end = match bytes.iter().rposition(|&byte| byte == b'\n') {
            _ if self.unbuffered => self.unfinished.len(),
            Some(last) => held + last + 1,
            None if self.unfinished.len() >= CHUNK_BYTES => self.unfinished.len(),
            None => return Vec::new(),
        };
        let rest = self.unfinished.split_off(end);
        let ready = std::mem::replace(&mut self.unfinished, rest);
        self.labelled(ready)
    }

    pub fn flush(&mut self) -> Vec<u8> {
        let rest = std::mem::take(&mut self.unfinished);
        self.labelled(rest)
    }

    /// With a label, part of a line becomes a line.
    pub fn labelled(&self, bytes: Vec<u8>) -> Vec<u8> {
        let Some(label) = &self.label else { return bytes };
        let lines = bytes.split_inclusive(|&byte| byte == b'\n');
        let parts =
            lines.flat_map(|line| [label.as_bytes(), line.strip_suffix(b"\n").unwrap_or(line), b"\n"]);
        parts.collect::<Vec<_>>().concat()
    }
}

/// The rank, padded to the width of the highest.
pub fn label(rank: u32, tasks: u32) -> String {
    format!("{rank:width$}: ", width = tasks.saturating_sub(1).to_string().len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_passed_on_in_whole_lines_unless_unbuffered() {
        for (tasks, unbuffered, expected) in [
            (None, false, ["", "ab\n\n", "c"]),
            (None, true, ["a", "b\n\nc", ""]),
            (Some(10), false, ["", "3: ab\n3: \n", "3: c\n"]),
            (Some(11), true, [" 3: a\n", " 3: b\n 3: \n 3: c\n", ""]),
        ] {
            let mut lines = Lines::new(tasks.map(|tasks| label(3, tasks)), unbuffered);
            assert_eq!([lines.push(b"a"), lines.push(b"b\n\nc"), lines.flush()], expected.map(str::as_bytes));
        }
    }

    #[test]
    fn an_endless_line_is_not_held_back() {
        let mut lines = Lines::new(None, false);
        assert_eq!(lines.push(&[0; CHUNK_BYTES - 1]), b"");
        assert_eq!(lines.push(&[0; 2]).len(), CHUNK_BYTES + 1);
    }
}
