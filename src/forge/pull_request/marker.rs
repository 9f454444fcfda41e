//! The HTML comments that identify shipctl's own comments and description sections.

use crate::text;

const MARKER_PREFIX: &str = "<!-- shipctl:";

/// Returns the first line of a comment. Equal `kind` and `identity` always give the same marker.
pub(crate) fn format_marker(kind: &str, identity: &str) -> String {
    format!("{MARKER_PREFIX}{kind}:{} -->", text::compute_digest(identity, 16))
}

/// Only the first line counts, so a reply that quotes a marked comment does not match.
pub(crate) fn has_marker(text: &str) -> bool {
    text.starts_with(MARKER_PREFIX)
}

pub(crate) fn has_marker_of_kind(text: &str, kind: &str) -> bool {
    text.strip_prefix(MARKER_PREFIX).is_some_and(|rest| rest.starts_with(kind))
}

/// Replaces the section `name` of the description `body`, or appends it. Text outside the section
/// is preserved.
pub(crate) fn upsert_section(body: &str, name: &str, text: &str) -> String {
    let (start_marker, end_marker) =
        (format!("{MARKER_PREFIX}{name} -->"), format!("{MARKER_PREFIX}end-{name} -->"));
    let section = format!("{start_marker}\n{text}\n{end_marker}");
    let surrounding_text = body.split_once(&end_marker).and_then(|(start, after)| {
        start.rsplit_once(&start_marker).map(|(before, _)| (before, after))
    });
    match surrounding_text {
        Some((before, after)) => format!("{before}{section}{after}"),
        None => format!("{}\n\n{section}", body.trim_end()).trim_start().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn description_section_is_replaced_in_place() {
        let first = upsert_section("Mine.\r\n", "proof", "old");
        let second = upsert_section(&format!("{first}\nAlso mine."), "proof", "new");
        assert_eq!(
            second,
            "Mine.\n\n<!-- shipctl:proof -->\nnew\n<!-- shipctl:end-proof -->\nAlso mine."
        );
        assert_eq!(upsert_section(&second, "proof", "new"), second);
    }
}
