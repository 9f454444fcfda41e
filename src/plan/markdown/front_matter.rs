//! A plan's YAML front matter.

use yaml_serde::Value;

use crate::plan::diagnostic::Diagnostic;

#[derive(Default)]
pub(crate) struct FrontMatter {
    /// Includes both `---` lines.
    pub byte_len: usize,
    /// Each top-level key in lower case, with its value and line.
    entries: Vec<(String, String, usize)>,
}

impl FrontMatter {
    pub(crate) fn parse(text: &str) -> Self {
        let mut lines = text.split_inclusive('\n').zip(1..);
        let mut front_matter = Self::default();
        let mut byte_len = 0;
        let mut is_open = false;
        for (line, line_number) in &mut lines {
            byte_len += line.len();
            match (line.trim(), is_open) {
                ("", _) => {}
                ("---", false) => is_open = true,
                ("---" | "...", true) if !front_matter.entries.is_empty() => {
                    return Self { byte_len, ..front_matter };
                }
                (_, false) => break,
                (text, true) if text.starts_with("##") => break,
                _ => front_matter
                    .entries
                    .extend(parse_entry(line).map(|(key, value)| (key, value, line_number))),
            }
        }
        Self::default()
    }

    pub(crate) fn get(&self, key: &str) -> Option<(&str, usize)> {
        let entry = self.entries.iter().find(|(name, value, _)| name == key && !value.is_empty());
        entry.map(|(_, value, line)| (value.as_str(), *line))
    }

    /// Parses the `merge` key. An invalid value is fatal, so that it never lets the runner merge.
    pub(crate) fn parse_merge_actor(
        &self,
    ) -> Result<Option<crate::config::MergeActor>, Diagnostic> {
        let Some((value, line)) = self.get("merge") else { return Ok(None) };
        clap::ValueEnum::from_str(value, true).map(Some).map_err(|_| {
            Diagnostic::fatal(
                line,
                format!("`merge: {value}` is not a valid value"),
                "write `merge: person`, or remove the line",
            )
        })
    }
}

/// Each line is parsed separately, because one unquoted `title: feat: …` makes the whole block
/// invalid YAML.
fn parse_entry(line: &str) -> Option<(String, String)> {
    let (key, raw) =
        line.split_once([':', '：']).filter(|_| !line.starts_with([' ', '\t', '#']))?;
    let key = key.trim().trim_matches(['"', '\'']).to_lowercase().replace('-', "_");
    if !matches!(key.as_str(), "title" | "status" | "superseded_by" | "merge" | "origin") {
        return Some((key, String::new()));
    }
    let value = match yaml_serde::from_str(raw.trim()) {
        Ok(Value::String(text)) => text,
        Ok(Value::Null) => String::new(),
        _ => raw.trim().to_owned(),
    };
    Some((key, value))
}
