//! Cuts a task's output into pieces that can be mixed with other tasks'.

use drover_wire::task_io::CHUNK_BYTES;

pub struct Lines {
    unbuffered: bool,
    unfinished: Vec<u8>,
}

impl Lines {
    pub fn new(unbuffered: bool) -> Self {
        Self { unbuffered, unfinished: Vec::new() }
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
        std::mem::replace(&mut self.unfinished, rest)
    }

    pub fn flush(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.unfinished)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_passed_on_in_whole_lines_unless_unbuffered() {
        for (unbuffered, expected) in [(false, ["", "ab\n\n", "c"]), (true, ["a", "b\n\nc", ""])] {
            let mut lines = Lines::new(unbuffered);
            assert_eq!([lines.push(b"a"), lines.push(b"b\n\nc"), lines.flush()], expected.map(str::as_bytes));
        }
    }

    #[test]
    fn an_endless_line_is_not_held_back() {
        let mut lines = Lines::new(false);
        assert_eq!(lines.push(&[0; CHUNK_BYTES - 1]), b"");
        assert_eq!(lines.push(&[0; 2]).len(), CHUNK_BYTES + 1);
    }
}
