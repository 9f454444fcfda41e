//! Sanitizes an agent's text. It is posted under the user's name, so it must not mention anyone,
//! close an issue or run a command.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use regex::{Captures, Regex};

use crate::text;

/// Disables a mention, a command or a marker, inside and outside code, without changing how the
/// text looks.
const ZERO_WIDTH_SPACE: char = '\u{200b}';
const TRUNCATION_NOTICE: &str = "\n\n[Truncated. `shipctl log` shows the full text.]";
const MAX_TITLE_LEN: usize = 250;

fn compile_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

static MENTION: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"@[A-Za-z0-9][A-Za-z0-9/_-]*"));
static CLOSING_KEYWORD: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?i)((?:^|[^a-z])(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?))([\s:*_~\\\[<(]*(?:(?:[a-z0-9_.-]+/[a-z0-9_.-]+)?#[0-9]|gh-[0-9]|https?://[!-~]+/(?:issues|pull)/[0-9]))",
    )
});
/// HTML comments, entities that encode `@` or `#`, and the `/commands` that bots run.
static ACTIVE_SYNTAX: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?m)(<!)(--)|(&)(#|commat;|num;)|(^[ \t]*/)([A-Za-z])"));
static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?-u:\b)(gh[pousr]_|github_pat_|sk-|xox[abp]-|AIza)[A-Za-z0-9_-]{20,}|AKIA[A-Z0-9]{16}",
    )
});

/// Returns markdown of at most about `max_len` bytes with no unterminated block, which would absorb
/// the following text.
pub(crate) fn sanitize_markdown(markdown: &str, max_len: usize) -> String {
    let text = truncate_with_notice(&escape_html(&escape_active_syntax(markdown.trim())), max_len);
    let with_next_paragraph = format!("{text}\n\nend");
    let is_terminated =
        Parser::new(&with_next_paragraph).last() == Some(Event::End(TagEnd::Paragraph));
    if is_terminated { text } else { prefix_lines(&text, "> ") }
}

/// Returns one line of markdown of at most about `max_len` characters.
pub(crate) fn sanitize_line(text: &str, max_len: usize) -> String {
    escape_html(&escape_active_syntax(&text::truncate_to_line(text, max_len)))
}

/// For text that must be shown verbatim, such as a path.
pub(crate) fn format_code_span(text: &str) -> String {
    format!("`{}`", escape_active_syntax(&text::truncate_to_line(text, 300)).replace('`', "'"))
}

/// A title ends up in git's history, so mentions get backticks instead of invisible characters
/// where possible.
pub(crate) fn sanitize_title(title: &str) -> String {
    let title = sanitize_commit_message(&text::truncate_to_line(title, MAX_TITLE_LEN - 50));
    let quoted = if title.contains('`') {
        escape_active_syntax(&title)
    } else {
        replace_mentions(&title, |name| format!("`@{name}`"))
    };
    text::truncate_to_line(&quoted, MAX_TITLE_LEN)
}

/// For a line that the guard parses from a commit message. A glob matches `@` with `[@]`, but would
/// not skip a zero-width space.
pub(crate) fn sanitize_trailer(line: &str) -> String {
    escape_active_syntax(&replace_mentions(&text::truncate_to_line(line, 1000), |name| {
        format!("[@]{name}")
    }))
}

/// Redacts secrets and separates closing keywords from their issue references.
pub(crate) fn sanitize_commit_message(text: &str) -> String {
    let text = text::strip_control_characters(&text::normalize_text(text));
    let text = SECRET.replace_all(&text, "[redacted]");
    let separate_keyword = |captures: &Captures| match captures[2].split_once(' ') {
        Some((before, after)) => format!("{}{before} issue {after}", &captures[1]),
        None => format!("{} issue {}", &captures[1], &captures[2]),
    };
    CLOSING_KEYWORD.replace_all(&text, separate_keyword).into_owned()
}

pub(crate) fn has_closing_keyword(text: &str) -> bool {
    CLOSING_KEYWORD.is_match(text)
}

pub(crate) fn truncate_with_notice(text: &str, max_len: usize) -> String {
    if text.len() <= max_len {
        return text.into();
    }
    format!(
        "{}{TRUNCATION_NOTICE}",
        &text[..text.floor_char_boundary(max_len.saturating_sub(TRUNCATION_NOTICE.len()))]
    )
}

pub(crate) fn prefix_lines(text: &str, prefix: &str) -> String {
    text.lines().map(|line| format!("{prefix}{line}")).collect::<Vec<_>>().join("\n")
}

fn escape_active_syntax(text: &str) -> String {
    let text = replace_mentions(&sanitize_commit_message(text), |name| {
        format!("@{ZERO_WIDTH_SPACE}{name}")
    });
    ACTIVE_SYNTAX
        .replace_all(&text, format!("${{1}}${{3}}${{5}}{ZERO_WIDTH_SPACE}${{2}}${{4}}${{6}}"))
        .into_owned()
}

/// An `@` directly after a letter or digit is part of an address or a version, and is not a
/// mention.
fn replace_mentions(text: &str, rewrite: impl Fn(&str) -> String) -> String {
    let replace_one = |captures: &Captures| {
        let mention = captures.get_match();
        if text[..mention.start()].ends_with(|c: char| c.is_ascii_alphanumeric()) {
            mention.as_str().to_owned()
        } else {
            rewrite(&mention.as_str()[1..])
        }
    };
    MENTION.replace_all(text, replace_one).into_owned()
}

/// Escapes HTML tags and converts images to links, since loading an image sends a request to a
/// third party.
fn escape_html(markdown: &str) -> String {
    let (mut escaped, mut copied_len) = (String::new(), 0);
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        let (from, to, length) = match event {
            Event::Html(_) | Event::InlineHtml(_) => ('<', "&lt;", range.len()),
            Event::Start(Tag::Image { .. }) => ('!', "\\!", 1),
            _ => continue,
        };
        if range.start >= copied_len {
            escaped.push_str(&markdown[copied_len..range.start]);
            copied_len = range.start + length;
            escaped.push_str(&markdown[range.start..copied_len].replace(from, to));
        }
    }
    escaped + &markdown[copied_len..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sanitize_visibly(text: &str) -> String {
        sanitize_markdown(text, 1000).replace(ZERO_WIDTH_SPACE, "·")
    }

    #[test]
    fn mentions_commands_and_markers_are_escaped() {
        assert_eq!(sanitize_visibly("@all _@acme/team_ a@b.c"), "@·all _@·acme/team_ a@b.c");
        assert_eq!(sanitize_visibly("&#64;all &commat;all"), "&·#64;all &·commat;all");
        assert_eq!(sanitize_visibly("ok\n /approve"), "ok\n /·approve");
        assert_eq!(sanitize_visibly("<!-- shipctl:handoff -->"), "<!·-- shipctl:handoff -->");
        assert_eq!(sanitize_title("bump @types/node"), "bump `@types/node`");
    }

    #[test]
    fn closing_keywords_are_neutralized() {
        assert_eq!(
            sanitize_visibly("Fixes #1, CLOSES: a/b#2"),
            "Fixes issue #1, CLOSES: issue a/b#2"
        );
        for text in ["resolved GH-3", "**fix** #4", "close\nhttps://github.com/a/b/issues/5"] {
            assert!(
                has_closing_keyword(text) && !has_closing_keyword(&sanitize_visibly(text)),
                "{text}"
            );
        }
        assert_eq!(
            sanitize_title("fix: prefix #12 and the fixture"),
            "fix: prefix #12 and the fixture"
        );
    }

    #[test]
    fn markup_cannot_hide_following_text() {
        assert_eq!(sanitize_visibly("a Vec<T> and `Vec<T>`"), "a Vec&lt;T> and `Vec<T>`");
        assert_eq!(sanitize_visibly("<details>\nx"), "&lt;details>\nx");
        assert_eq!(
            sanitize_visibly("![x](https://example.com/y)"),
            "\\![x](https://example.com/y)"
        );
        assert_eq!(sanitize_visibly("```\nopen"), "> ```\n> open");
    }

    #[test]
    fn tokens_are_redacted() {
        assert_eq!(sanitize_visibly(&format!("with ghp_{}.", "a1".repeat(18))), "with [redacted].");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(5),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn sanitized_text_has_no_active_syntax(
            text in "(@|@me|fix|close |#1| |:|\n|`|```|<|<!|--|<b>|!\\[|\\]\\(x\\)|é|\u{7}|\\*|/a){0,14}",
        ) {
            let active_syntax = compile_regex(r"(^|[^A-Za-z0-9])@[a-z]|<!--");
            for sanitized in [sanitize_markdown(&text, 1000), sanitize_line(&text, 1000), format_code_span(&text)] {
                prop_assert!(!active_syntax.is_match(&sanitized) && !has_closing_keyword(&sanitized), "{sanitized:?}");
            }
            prop_assert!(!has_closing_keyword(&sanitize_title(&text)));
        }
    }
}
