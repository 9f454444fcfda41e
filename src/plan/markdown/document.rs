//! Classifies the lines of a document as headings, list items, prose or code.
//!
//! Plans are parsed as their authors intended, which often differs from CommonMark: a fence
//! contains another of the same length, a field is outside its list item, a rule follows a
//! paragraph. Blocks are therefore classified line by line, and pulldown-cmark parses only inline
//! content.

use std::ops::Range;

use super::fence::HiddenBlockScanner;
use super::line::{LineKind, MarkdownLine};

/// The maximum size of a plan file or a related document.
pub(crate) const MAX_PLAN_BYTES: u64 = 10_000_000;

pub struct MarkdownDocument<'a> {
    text: &'a str,
    pub lines: Vec<MarkdownLine<'a>>,
    /// The number of leading lines that are front matter.
    pub front_matter_lines: usize,
}

impl<'a> MarkdownDocument<'a> {
    /// The first `front_matter_len` bytes of `text` are front matter.
    pub fn new(text: &'a str, front_matter_len: usize) -> Self {
        let mut start = 0;
        let mut lines: Vec<_> = text
            .split_inclusive('\n')
            .map(|raw| {
                let line = MarkdownLine::new(raw, start);
                start += raw.len();
                line
            })
            .collect();
        let front_matter_lines = lines.partition_point(|line| line.start < front_matter_len);
        let mut index = front_matter_lines;
        lines[..index].iter_mut().for_each(|line| line.kind = LineKind::Hidden);
        let mut scanner = HiddenBlockScanner::default();
        while index < lines.len() {
            let hidden_count = scanner.measure_block(&lines[index..]);
            lines[index..index + hidden_count]
                .iter_mut()
                .for_each(|line| line.kind = LineKind::Hidden);
            if let Some(level) = parse_setext_level(&lines, index) {
                lines[index].kind = LineKind::Heading(level);
                lines[index + 1].kind = LineKind::Blank;
            }
            index += hidden_count.max(1);
        }
        Self { text, lines, front_matter_lines }
    }

    /// Returns the source text of `range`, without leading and trailing blank lines and rules.
    pub fn get_source(&self, range: Range<usize>) -> &'a str {
        let has_content =
            |&index: &usize| !matches!(self.lines[index].kind, LineKind::Blank | LineKind::Rule);
        let (Some(first), Some(last)) =
            (range.clone().find(has_content), range.rev().find(has_content))
        else {
            return "";
        };
        let end = self.lines.get(last + 1).map_or(self.text.len(), |line| line.start);
        self.text[self.lines[first].start..end].trim_end()
    }

    /// Returns the exclusive end line of the section, item or paragraph that starts at line
    /// `index`.
    pub fn find_block_end(&self, index: usize) -> usize {
        let first = self.lines[index];
        let ends_block = |&next: &usize| {
            let line = self.lines[next];
            match (first.kind, line.kind) {
                (LineKind::Heading(own_level), _) => {
                    line.heading_level().is_some_and(|level| level <= own_level)
                }
                (_, LineKind::Heading(_) | LineKind::Rule) => true,
                (_, LineKind::Blank) => false,
                _ if line.indent > first.indent => false,
                (_, LineKind::Prose) => {
                    self.lines[next - 1].kind == LineKind::Blank
                        || line.text.starts_with("**")
                        || line.text.starts_with('|')
                }
                _ => true,
            }
        };
        (index + 1..self.lines.len()).find(ends_block).unwrap_or(self.lines.len())
    }
}

/// Returns the level of a setext heading: one short line above `===` or `---`.
fn parse_setext_level(lines: &[MarkdownLine], index: usize) -> Option<usize> {
    let (line, underline) = (lines[index], lines.get(index + 1)?);
    let starts_block =
        index == 0 || matches!(lines[index - 1].kind, LineKind::Blank | LineKind::Hidden);
    if line.kind != LineKind::Prose
        || underline.kind != LineKind::Rule
        || !starts_block
        || line.indent > 0
    {
        return None;
    }
    let is_title_like = !line.text.starts_with(['*', '_', '|']) && !line.text.ends_with('.');
    match underline.text.as_bytes()[0] {
        b'=' => Some(1),
        b'-' if is_title_like && line.text.len() < 80 => Some(2),
        _ => None,
    }
}
