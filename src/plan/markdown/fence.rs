//! Fenced code and HTML comments, whose lines are not part of a plan's structure.

use super::line::{LineKind, MarkdownLine};

/// Finds fences and comments. Records failed searches, so that scanning takes linear time.
#[derive(Default)]
pub(crate) struct HiddenBlockScanner {
    has_unclosed_comment: bool,
    unbalanced_count: usize,
}

const MAX_UNBALANCED_FENCES: usize = 16;

impl HiddenBlockScanner {
    /// Returns the line count of the fence or comment that starts at `lines[0]`, or 0 if none does.
    pub(crate) fn measure_block(&mut self, lines: &[MarkdownLine]) -> usize {
        if lines[0].kind == LineKind::Prose && lines[0].text.starts_with("<!--") {
            if self.has_unclosed_comment {
                return 0;
            }
            let end = lines.iter().position(|line| line.text.contains("-->"));
            self.has_unclosed_comment = end.is_none();
            return end.map_or(0, |end| end + 1);
        }
        let Some(opening_fence) = Fence::parse(&lines[0]) else { return 0 };
        if self.unbalanced_count > MAX_UNBALANCED_FENCES {
            return opening_fence.find_end(lines, false).unwrap_or(lines.len());
        }
        opening_fence.find_end(lines, true).unwrap_or_else(|| {
            self.unbalanced_count += 1;
            // A fence that is never closed would hide every unit after it.
            opening_fence.find_end(lines, false).unwrap_or(1)
        })
    }
}

#[derive(Clone, Copy)]
struct Fence<'a> {
    delimiter: char,
    length: usize,
    info: &'a str,
}

impl<'a> Fence<'a> {
    fn parse(line: &MarkdownLine<'a>) -> Option<Self> {
        let delimiter =
            line.text.chars().next().filter(|character| matches!(character, '`' | '~'))?;
        let info = line.text.trim_start_matches(delimiter);
        let length = line.text.len() - info.len();
        (length >= 3 && !info.contains(delimiter) && line.heading_level().is_none())
            .then_some(Self { delimiter, length, info })
    }

    /// With `allow_nesting`, a fence that has an info string opens an inner block, as its author
    /// intended.
    fn find_end(self, lines: &[MarkdownLine], allow_nesting: bool) -> Option<usize> {
        let mut depth = 0;
        let quotes_markdown = allow_nesting && matches!(self.info.trim(), "markdown" | "md");
        for (index, line) in lines.iter().enumerate().skip(1) {
            let Some(fence) = Fence::parse(line) else { continue };
            if fence.delimiter != self.delimiter
                || fence.length < self.length
                || line.kind != LineKind::Prose
            {
                continue;
            }
            match (fence.info.is_empty(), depth) {
                (true, 0) if quotes_markdown && opens_inner_block(&lines[index + 1..]) => {
                    depth += 1
                }
                (true, 0) => return Some(index + 1),
                (true, _) => depth -= 1,
                (false, _) => depth += usize::from(allow_nesting),
            }
        }
        None
    }
}

/// Whether the bare fence before `lines` opens a block inside quoted markdown instead of closing
/// the quotation. True if `lines` hold a heading but no plan structure, followed by two more bare
/// fences.
fn opens_inner_block(lines: &[MarkdownLine]) -> bool {
    let is_plan_structure = |line: &MarkdownLine| {
        line.checkbox().is_some()
            || line.text.starts_with("**Step")
            || (line.heading_level().is_some()
                && line.text.contains(|character: char| character.is_ascii_digit()))
    };
    let following_lines = || lines.iter().take_while(|line| !is_plan_structure(line));
    let mut inner_lines = following_lines().take_while(|line| Fence::parse(line).is_none());
    let bare_fences =
        following_lines().filter_map(Fence::parse).take(2).filter(|fence| fence.info.is_empty());
    inner_lines.any(|line| line.heading_level().is_some()) && bare_fences.count() == 2
}
