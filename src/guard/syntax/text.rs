//! Splits, matches and hashes identifiers and string literals.

use std::hash::Hasher;

use rustc_hash::FxHasher;

/// The words of a name: `toBeNull`, `be_nil` and `IsNULL` have two or three each.
pub(crate) fn split_words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphanumeric()).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let bytes = rest.as_bytes();
            let starts_word = |&offset: &usize| {
                let precedes_lowercase = bytes.get(offset + 1).is_some_and(u8::is_ascii_lowercase);
                bytes[offset].is_ascii_uppercase()
                    && (!bytes[offset - 1].is_ascii_uppercase() || precedes_lowercase)
            };
            let (word, after) =
                rest.split_at((1..bytes.len()).find(starts_word).unwrap_or(bytes.len()));
            rest = after;
            (!word.is_empty()).then_some(word)
        })
    })
}

/// Whether `word` is in the space-separated `list`, ignoring case.
pub(crate) fn is_word_in_list(word: &str, list: &str) -> bool {
    let (word, list) = (word.as_bytes(), list.as_bytes());
    let Some(first) = word.first() else { return false };
    memchr::memchr2_iter(first.to_ascii_lowercase(), first.to_ascii_uppercase(), list).any(
        |offset| {
            (offset == 0 || list[offset - 1] == b' ')
                && list.get(offset + word.len()).is_none_or(|&next| next == b' ')
                && list
                    .get(offset..offset + word.len())
                    .is_some_and(|candidate| candidate.eq_ignore_ascii_case(word))
        },
    )
}

/// Whether any word of the identifier `name` is in the space-separated `list`.
pub(crate) fn has_word(name: &str, list: &str) -> bool {
    split_words(name).any(|word| is_word_in_list(word, list))
}

pub(crate) fn hash_str(text: &str) -> u64 {
    let mut hasher = FxHasher::default();
    hasher.write(text.as_bytes());
    hasher.finish()
}

/// The same for a string whatever its quotes and its indentation.
pub(super) fn hash_string_literal(text: &str) -> u64 {
    let content = strip_quotes(text);
    let hash = if content.contains(['\n', '\\']) {
        let lines: Vec<_> = content.lines().map(str::trim).collect();
        hash_str(&lines.join("\n").replace("\\\"", "\"").replace("\\'", "'"))
    } else {
        hash_str(content)
    };
    !hash
}

/// A string without its prefix and quotes.
pub(super) fn strip_quotes(text: &str) -> &str {
    let without_prefix =
        text.trim_start_matches(|c: char| c.is_ascii_alphabetic() || "@$#:".contains(c));
    let strip_quote = |quote: &&str| {
        without_prefix.strip_prefix(quote)?.trim_end_matches('#').strip_suffix(quote)
    };
    ["\"\"\"", "'''", "\"", "'", "`"]
        .iter()
        .find_map(strip_quote)
        .unwrap_or(text.trim_start_matches(':'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_split_into_words() {
        let join_words = |name| split_words(name).collect::<Vec<_>>().join(" ");
        assert_eq!(join_words("toBeNull"), "to Be Null");
        assert_eq!(join_words("assert_JSONEq2!"), "assert JSON Eq2");
        assert_eq!(join_words("$é"), "");
    }
}
