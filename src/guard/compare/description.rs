//! Formats code for the text of a finding.

use crate::text::truncate_to_line;

/// Truncates `code` to one line and wraps it in backticks.
pub(crate) fn quote_code(code: &str) -> String {
    format!("`{}`", truncate_to_line(&code[..code.floor_char_boundary(600)], 120))
}

/// Quotes `old_code` and `new_code`, starting shortly before their first difference.
pub(crate) fn describe_difference(old_code: &str, new_code: &str) -> String {
    let [old_code, new_code] = [old_code, new_code].map(|code| truncate_to_line(code, usize::MAX));
    if old_code == new_code {
        return format!("has other spacing in {}", quote_code(&new_code));
    }
    let common_prefix_len = old_code
        .bytes()
        .zip(new_code.bytes())
        .take_while(|(old_byte, new_byte)| old_byte == new_byte)
        .count();
    let start = if common_prefix_len < 90 {
        0
    } else {
        old_code.floor_char_boundary(common_prefix_len - 40)
    };
    let [old_code, new_code] = [old_code, new_code]
        .map(|code| quote_code(&format!("{}{}", if start > 0 { "…" } else { "" }, &code[start..])));
    format!("had {old_code}, and now has {new_code}")
}
