//! Reading text files, and sanitizing, truncating and formatting text for display.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::error::{HintExt, error_with_hint};

/// Reads a UTF-8 file of at most `max_bytes`, removes its BOM and converts line endings to LF.
pub(crate) fn read_utf8_file(path: &Path, max_bytes: u64) -> Result<String> {
    let display_path = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {display_path}"))
        .with_hint("check the path, which is relative to the current directory")?;
    if bytes.len() as u64 > max_bytes {
        return Err(error_with_hint(
            format!("{display_path} is over the limit of {} MB", max_bytes / 1_000_000),
            "split it into smaller files",
        ));
    }
    let text = String::from_utf8(bytes)
        .map_err(|_| error_with_hint(format!("{display_path} is not UTF-8"), "save it as UTF-8"))?;
    Ok(normalize_text(&text).into_owned())
}

/// Removes the BOM from `text` and converts its line endings to LF.
pub(crate) fn normalize_text(text: &str) -> Cow<'_, str> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text.into()
    }
}

/// Removes escape sequences, control characters and bidirectional overrides. Keeps newlines and
/// tabs.
pub(crate) fn strip_control_characters(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')) {
        return text.to_owned();
    }
    console::strip_ansi_codes(text).chars().filter(|&c| is_printable(c)).collect()
}

pub(crate) fn is_printable(c: char) -> bool {
    let is_bidi_control = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    matches!(c, '\n' | '\t') || !(c.is_control() || is_bidi_control)
}

/// Sanitizes `text`, collapses its whitespace and truncates it to `max_chars` characters.
pub(crate) fn truncate_to_line(text: &str, max_chars: usize) -> String {
    let line = strip_control_characters(text).split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= max_chars {
        return line;
    }
    line.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect()
}

/// Returns at most the last `max_bytes` of `text`, starting at a character boundary.
pub(crate) fn take_tail(text: &str, max_bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..]
}

/// Returns the candidate with the smallest edit distance to `word`, if that is at most 2.
pub(crate) fn find_closest_match<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::damerau_levenshtein(&word, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= 2)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// Formats `count` and `noun` as `1 unit` or `2 units`.
pub(crate) fn pluralize(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Returns the first `digit_count` hexadecimal digits of the SHA-256 hash of `bytes`.
pub(crate) fn compute_digest(bytes: impl AsRef<[u8]>, digit_count: usize) -> String {
    encode_hex(&Sha256::digest(bytes)[..digit_count / 2])
}

pub(crate) fn encode_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_and_bidi_controls_are_stripped() {
        assert_eq!(strip_control_characters("a\x1b[2Jb\u{202e}c\x07\r\nd\u{9b}"), "abc\nd");
    }

    #[test]
    fn truncation_respects_character_boundaries() {
        assert_eq!(truncate_to_line("é é\né", 4), "é é…");
        assert_eq!(take_tail("aéé", 3), "é");
    }
}
