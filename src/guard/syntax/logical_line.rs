//! Splits source text into logical lines without a parser. A string or a comment can extend one
//! past a line break.

use std::ops::Range;

use memchr::{memchr, memchr2, memchr3, memmem};

/// A line that is not blank, with the further lines of any literal that it opens.
pub(crate) struct LogicalLine<'a> {
    pub bytes: Range<usize>,
    /// For a comment, at least the indentation of the next line.
    pub indent: usize,
    pub code: &'a str,
    /// How many more brackets it opens than it closes.
    pub bracket_delta: isize,
}

/// A kind of string or comment. If one opening delimiter is a prefix of another, list the longer
/// first.
#[derive(Clone, Copy)]
pub(crate) enum LiteralSyntax {
    /// Runs to the end of its line.
    Comment(&'static str),
    /// Has backslash escapes, and ends with its line at the latest.
    SingleLine(&'static str),
    /// Has backslash escapes.
    MultiLine(&'static str),
    /// Has no escapes. The second string is the closing delimiter.
    Raw(&'static str, &'static str),
    /// A name follows, and a line that starts with that name closes it.
    Heredoc(&'static str),
}

pub(crate) fn split_logical_lines<'a>(
    literals: &[LiteralSyntax],
    text: &'a str,
) -> Vec<LogicalLine<'a>> {
    let (mut is_stop_byte, mut bracket_deltas) = ([false; 256], [0; 256]);
    for first in literals.iter().map(|literal| literal.opening_delimiter()[0]).chain(*b"\n") {
        is_stop_byte[usize::from(first)] = true;
    }
    for [left, right] in [b"()", b"[]", b"{}"] {
        (bracket_deltas[usize::from(*left)], bracket_deltas[usize::from(*right)]) = (1_i8, -1);
    }
    let (bytes, mut lines, mut offset) = (text.as_bytes(), Vec::new(), 0);
    while offset < bytes.len() {
        let (start, mut bracket_delta) = (offset, 0);
        while let Some(&byte) = bytes.get(offset) {
            bracket_delta += isize::from(bracket_deltas[usize::from(byte)]);
            let literal = is_stop_byte[usize::from(byte)].then(|| {
                literals.iter().find_map(|literal| literal.measure_length(&bytes[offset..]))
            });
            offset += literal.flatten().unwrap_or(1);
            if byte == b'\n' {
                break;
            }
        }
        let code = text[start..offset].trim_ascii_start();
        if !code.is_empty() {
            let indent = offset - start - code.len();
            lines.push(LogicalLine {
                bytes: start..offset,
                indent,
                code: code.trim_ascii_end(),
                bracket_delta,
            });
        }
    }
    let mut next_indent = 0;
    for line in lines.iter_mut().rev() {
        line.indent = if line.is_comment() { line.indent.max(next_indent) } else { line.indent };
        next_indent = line.indent;
    }
    lines
}

/// Returns only the line breaks of `text`, so that replacing it preserves line numbers.
pub(crate) fn extract_line_breaks(text: &str) -> String {
    "\n".repeat(memchr::memchr_iter(b'\n', text.as_bytes()).count())
}

impl LogicalLine<'_> {
    pub(crate) fn is_comment(&self) -> bool {
        let code = self.code;
        code.starts_with("//")
            || code.starts_with("/*") && code.ends_with("*/")
            || code.starts_with("# ") && !code.starts_with("# if")
            || code == "#"
    }
}

impl LiteralSyntax {
    fn opening_delimiter(self) -> &'static [u8] {
        let (Self::Comment(text)
        | Self::SingleLine(text)
        | Self::MultiLine(text)
        | Self::Raw(text, _)
        | Self::Heredoc(text)) = self;
        text.as_bytes()
    }

    /// Returns the length of the literal at the start of `text`. An unterminated literal extends to
    /// the end.
    fn measure_length(self, text: &[u8]) -> Option<usize> {
        let opening = self.opening_delimiter();
        // Most differ in the first byte, which is far cheaper to compare than a slice.
        let rest = (text[0] == opening[0]).then(|| text.strip_prefix(opening))??;
        let content_len = match self {
            Self::Comment(_) => memchr(b'\n', rest),
            Self::SingleLine(_) => {
                find_closing_quote(rest, opening, |bytes| memchr3(opening[0], b'\\', b'\n', bytes))
            }
            Self::MultiLine(_) => {
                find_closing_quote(rest, opening, |bytes| memchr2(opening[0], b'\\', bytes))
            }
            Self::Raw(_, close) => {
                memmem::find(rest, close.as_bytes()).map(|offset| offset + close.len())
            }
            Self::Heredoc(_) => find_heredoc_end(rest, parse_heredoc_name(rest)?),
        };
        Some(opening.len() + content_len.unwrap_or(rest.len()))
    }
}

/// The length up to and with `quote`, or up to a line break that `next_stop` stops at.
fn find_closing_quote(
    text: &[u8],
    quote: &[u8],
    next_stop: impl Fn(&[u8]) -> Option<usize>,
) -> Option<usize> {
    let mut offset = 0;
    loop {
        offset += next_stop(text.get(offset..)?)?;
        match text[offset] {
            b'\n' => return Some(offset),
            b'\\' => offset += if text[offset + 1..].starts_with(b"\r\n") { 3 } else { 2 },
            _ if text[offset..].starts_with(quote) => return Some(offset + quote.len()),
            _ => offset += 1,
        }
    }
}

/// `list <<item` is a shift, so a name with nothing before it must be in capitals.
fn parse_heredoc_name(text: &[u8]) -> Option<&[u8]> {
    let prefix_len = text.iter().take(2).take_while(|byte| b"~-'\"".contains(byte)).count();
    let name = text[prefix_len..].split(|&byte| !is_identifier_byte(byte)).next()?;
    let first = name.first()?;
    (first.is_ascii_uppercase() || prefix_len > 0 && first.is_ascii_lowercase()).then_some(name)
}

fn find_heredoc_end(text: &[u8], name: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'\n', text).find_map(|offset| {
        let indent = text[offset + 1..].iter().take_while(|byte| b" \t".contains(byte)).count();
        let after = text[offset + 1 + indent..].strip_prefix(name)?;
        after
            .first()
            .is_none_or(|&byte| !is_identifier_byte(byte))
            .then_some(text.len() - after.len())
    })
}

fn is_identifier_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guard::language::PathClass;

    #[test]
    fn logical_line_spans_multiline_strings_and_comments() {
        let cases: [(&str, &[&str]); 9] = [
            ("a.rs", &["f(r#\"\n}\n\"\n\"#);\n", "'\"' // \"\n", "&'a r\"\\\"\n", "\"\\\"\né\""]),
            ("a_test.go", &["a := `\\`\n", "b := `\n}\n` // `\n", "'\"' /*\n*/\n", "}"]),
            ("a.test.js", &["a(/\"/)\n", "`\\`\n})\n`\n", "'it\\\r\ns'\n", "'`'\n"]),
            ("a_test.py", &["'''\n\"\n''' # '''\n", "a = ''\n", "\"\"\"\n\"\"\n\"\"\"\n"]),
            ("ATest.java", &["a(\"\"\"\n}\"\n\"\"\");\n", "\"/*\"\n", "}\n"]),
            ("ATest.kt", &["\"\"\"\n\\\"\"\"\n", "fun `it's`() {\n", "}\n"]),
            ("ATest.cs", &["@\"\n\\\"\n", "$@\"\n\"\n", "\"\"\"\n\"\n\"\"\"\n", "}\n"]),
            ("a_spec.rb", &["a <<b\n", "f(<<~'SQL')\nend\nSQLs\n  SQL\n", "end # \"\n", "<<A\n\n"]),
            ("ATest.php", &["<<<'EOT'\n}\nEOT;\n", "#[A('\n')]\n", "1 << A; // '\n", "}"]),
        ];
        for (path, lines) in cases {
            let literals = PathClass::from_path(path).language().unwrap().get_literal_syntax();
            let text = lines.concat();
            let actual: Vec<_> = split_logical_lines(literals, &text)
                .into_iter()
                .map(|line| &text[line.bytes])
                .collect();
            assert_eq!(actual, lines, "{path}");
        }
    }
}
