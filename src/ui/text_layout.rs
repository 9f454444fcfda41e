//! Lays out text for a terminal or a pipe, and strips control characters from it.

use std::fmt::Display;

use console::{Style, Term, measure_text_width};

use crate::text::strip_control_characters;

/// Text is not wrapped if fewer columns than this are available.
const MIN_WRAP_COLUMNS: usize = 20;

#[derive(Clone, Copy)]
pub(crate) struct TextLayout {
    /// `None` for a pipe, where nothing is wrapped or truncated.
    pub width: Option<usize>,
    pub color: bool,
}

pub(crate) fn format_warning(layout: TextLayout, text: &str) -> String {
    let prefix = layout.apply_style(Style::new().yellow().bold(), "warning: ");
    layout.format_hanging(&prefix, &Style::new(), text)
}

impl TextLayout {
    pub(crate) fn for_stdout() -> Self {
        Self::from_term(&Term::stdout(), console::colors_enabled())
    }

    pub(crate) fn for_stderr() -> Self {
        Self::from_term(&Term::stderr(), console::colors_enabled_stderr())
    }

    fn from_term(term: &Term, color: bool) -> Self {
        Self { width: term.is_term().then(|| term.size().1.into()), color }
    }

    pub(crate) fn apply_style(self, style: Style, text: impl Display) -> String {
        let text = strip_control_characters(&text.to_string());
        if self.color && !text.is_empty() {
            style.force_styling(true).apply_to(text).to_string()
        } else {
            text
        }
    }

    pub(crate) fn format_bold(self, text: impl Display) -> String {
        self.apply_style(Style::new().bold(), text)
    }

    pub(crate) fn format_dim(self, text: impl Display) -> String {
        self.apply_style(Style::new().dim(), text)
    }

    /// Formats `text` after `prefix`, with continuation lines indented to the width of `prefix`.
    pub(crate) fn format_hanging(self, prefix: &str, style: &Style, text: &str) -> String {
        self.wrap_block(prefix, &" ".repeat(measure_text_width(prefix)), style, text)
    }

    /// Formats `value` after `name`, aligned with other fields.
    pub(crate) fn format_field(self, name: &str, value: &str) -> String {
        self.format_hanging(&self.format_dim(format!("{name:<10}")), &Style::new(), value)
    }

    /// Formats untrusted `text` with a bar before each line, so that no line can be mistaken for
    /// shipctl's own output.
    pub(crate) fn format_quote(self, indent: usize, text: &str) -> String {
        let prefix = format!("{:indent$}{} ", "", self.format_dim("│"));
        self.wrap_block(&prefix, &prefix, &Style::new(), text)
    }

    /// Truncates the styled `line` to the terminal width.
    pub(crate) fn truncate_to_width(self, line: &str) -> String {
        match self.width {
            Some(width) => console::truncate_str(line, width.max(2), "…").into_owned(),
            None => line.to_owned(),
        }
    }

    fn wrap_block(
        self,
        first_prefix: &str,
        continuation_prefix: &str,
        style: &Style,
        text: &str,
    ) -> String {
        let text = strip_control_characters(text).replace('\t', "    ");
        let available_width =
            self.width.map(|width| width.saturating_sub(measure_text_width(first_prefix)));
        let lines =
            match available_width.filter(|&available_width| available_width >= MIN_WRAP_COLUMNS) {
                Some(available_width) => {
                    // Paths and URLs are not split, so that they can be copied.
                    let options = textwrap::Options::new(available_width)
                        .break_words(false)
                        .word_splitter(textwrap::WordSplitter::NoHyphenation);
                    textwrap::wrap(text.trim_end(), options)
                }
                None => text.trim_end().split('\n').map(Into::into).collect(),
            };
        let prefixes = std::iter::once(first_prefix).chain(std::iter::repeat(continuation_prefix));
        let line = |(prefix, line)| format!("{prefix}{}", self.apply_style(style.clone(), line));
        prefixes.zip(lines).map(line).collect::<Vec<_>>().join("\n")
    }
}
