//! Buffers that process unbounded output in bounded memory.

use crate::secrets::Secrets;
use crate::text;

const TAIL_BYTES: usize = 8_000;

/// Splits a stream into lines, and truncates each to `max_line_bytes`.
pub(crate) struct LineSplitter {
    partial: Vec<u8>,
    max_line_bytes: usize,
}

impl LineSplitter {
    pub(crate) fn new(max_line_bytes: usize) -> Self {
        Self { partial: Vec::new(), max_line_bytes }
    }

    /// Calls `on_line` for each completed line. An empty `chunk` marks the end of the stream.
    pub(crate) fn push_chunk(&mut self, chunk: &[u8], mut on_line: impl FnMut(&str)) {
        let mut emit_line = |line: &mut Vec<u8>| {
            on_line(&String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(line)));
            line.clear();
        };
        if chunk.is_empty() && !self.partial.is_empty() {
            emit_line(&mut self.partial);
        }
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            self.append_truncated(&chunk[start..end]);
            emit_line(&mut self.partial);
            start = end + 1;
        }
        self.append_truncated(&chunk[start..]);
    }

    fn append_truncated(&mut self, bytes: &[u8]) {
        let remaining_bytes = self.max_line_bytes - self.partial.len();
        self.partial.extend(&bytes[..bytes.len().min(remaining_bytes)]);
    }
}

/// The last bytes of a stream. It buffers twice `TAIL_BYTES`, so that redaction precedes the final
/// truncation.
#[derive(Default)]
pub(crate) struct TailBuffer(Vec<u8>);

impl TailBuffer {
    pub(crate) fn push_chunk(&mut self, chunk: &[u8]) {
        let capacity = 2 * TAIL_BYTES;
        self.0.extend(&chunk[chunk.len().saturating_sub(capacity)..]);
        self.0.drain(..self.0.len().saturating_sub(capacity));
    }

    pub(crate) fn to_redacted_text(&self, secrets: &Secrets) -> String {
        let mut buffered_text = String::from_utf8_lossy(&self.0).into_owned();
        secrets.redact(&mut buffered_text);
        text::take_tail(&buffered_text, TAIL_BYTES).to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_joined_across_chunks_and_truncated_at_the_limit() {
        let (mut splitter, mut actual_lines) = (LineSplitter::new(4), Vec::new());
        for chunk in ["a", "b\r\n\nlonger", " than four\nend", ""] {
            splitter.push_chunk(chunk.as_bytes(), |line| actual_lines.push(line.to_owned()));
        }
        assert_eq!(actual_lines, ["ab", "", "long", "end"]);
    }
}
