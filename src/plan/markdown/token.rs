//! Splits prose into words and punctuation, for parsing the ids in it.

use super::label::{split_letter, split_number};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ProseToken<'a> {
    /// A word or one punctuation character, as written.
    pub raw: &'a str,
    pub lowercase: String,
    pub start: usize,
    /// Whether whitespace precedes it.
    pub follows_space: bool,
}

impl<'a> ProseToken<'a> {
    pub(crate) fn is_any_of(&self, keywords: &[&str]) -> bool {
        keywords.contains(&self.lowercase.as_str())
    }

    pub(crate) fn is_word(&self) -> bool {
        self.raw.starts_with(char::is_alphanumeric)
    }

    pub(crate) fn end_offset(&self) -> usize {
        self.start + self.raw.len()
    }

    /// Returns the token if it is a number such as `3`, `4a` or `2.1`.
    pub(crate) fn as_number(&self) -> Option<&'a str> {
        split_number(self.raw).filter(|(_, rest)| rest.is_empty()).map(|(number, _)| number)
    }

    /// Returns the token if it is a letter id such as `B` or `B2`.
    pub(crate) fn as_letter(&self) -> Option<&'a str> {
        split_letter(self.raw).filter(|(_, rest)| rest.is_empty()).map(|(letter, _)| letter)
    }

    /// Splits a word such as `US2` into its letters and its number.
    pub(crate) fn split_prefixed_number(&self) -> Option<(&'a str, &'a str)> {
        let digits = self.raw.trim_start_matches(|character: char| character.is_ascii_alphabetic());
        let (number, rest) = split_number(digits)?;
        let prefix = &self.raw[..self.raw.len() - digits.len()];
        (rest.is_empty() && !prefix.is_empty()).then_some((prefix, number))
    }
}

/// Drops emphasis and code delimiters, and maps full-width punctuation to ASCII.
pub(crate) fn tokenize(text: &str) -> Vec<ProseToken<'_>> {
    let mut tokens = Vec::new();
    let (mut start, mut follows_space) = (0, false);
    while let Some(first) = text[start..].chars().next() {
        let rest = &text[start..];
        let length = if first.is_alphanumeric() {
            measure_word(rest, first.is_ascii())
        } else if rest.starts_with("..") {
            rest.len() - rest.trim_start_matches('.').len()
        } else {
            first.len_utf8()
        };
        let raw = &rest[..length];
        if first.is_whitespace() && first != '\n' {
            follows_space = true;
        } else if !matches!(first, '*' | '`' | '_' | '\\' | '[' | ']' | '"') {
            let lowercase = match first {
                '，' | '、' => ",".to_owned(),
                '（' => "(".to_owned(),
                '）' => ")".to_owned(),
                '；' => ";".to_owned(),
                '。' => ".".to_owned(),
                '：' => ":".to_owned(),
                '’' => "'".to_owned(),
                _ => raw.to_lowercase(),
            };
            tokens.push(ProseToken { raw, lowercase, start, follows_space });
            follows_space = false;
        }
        start += length;
    }
    tokens
}

/// If `tokens[index]` is a range operator, returns the index of the range's upper bound.
pub(crate) fn find_range_end(tokens: &[ProseToken], index: usize) -> Option<usize> {
    let range_operators = [
        "-", "–", "—", "‑", "~", "～", "〜", "..", "...", "…", "to", "through", "thru", "至", "到",
    ];
    tokens.get(index)?.is_any_of(&range_operators).then_some(index + 1)
}

/// Returns the byte length of the first word. In scripts without spaces, a word ends where the
/// script changes.
fn measure_word(text: &str, is_ascii: bool) -> usize {
    let mut chars = text.char_indices().peekable();
    while let Some((index, character)) = chars.next() {
        let is_cjk = character >= '\u{2e80}';
        let starts_with_cjk = !is_ascii && text.starts_with(|first| first >= '\u{2e80}');
        let is_decimal_point =
            character == '.' && chars.peek().is_some_and(|(_, next)| next.is_ascii_digit());
        if !is_decimal_point && (!character.is_alphanumeric() || is_cjk != starts_with_cjk) {
            return index;
        }
    }
    text.len()
}
