//! Edits the members of a JSON object in place.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use indexmap::IndexMap;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

/// A JSON object whose members can be set while every other byte is preserved. Reordering keys
/// would change the tool definitions that the model reads.
pub(crate) struct EditableJsonObject {
    bytes: Bytes,
    members: IndexMap<String, Range<usize>>,
    changes: Vec<(Range<usize>, String)>,
}

impl EditableJsonObject {
    pub(crate) fn parse(bytes: Bytes) -> Result<Self> {
        let mut members = IndexMap::new();
        let mut offset = skip_delimiter(&bytes, 0, b'{').context("expected an opening brace")?;
        loop {
            let (name, end) = parse_value_at::<String>(&bytes, offset)?;
            let start =
                skip_delimiter(&bytes, end, b':').context("expected a colon after a key")?;
            let (_, end) = parse_value_at::<IgnoredAny>(&bytes, start)?;
            // With a duplicate key, the provider might read the member that was not overridden.
            ensure!(members.insert(name, start..end).is_none(), "duplicate key");
            let Some(next_offset) = skip_delimiter(&bytes, end, b',') else { break };
            offset = next_offset;
        }
        Ok(Self { bytes, members, changes: Vec::new() })
    }

    pub(crate) fn has_member(&self, name: &str) -> bool {
        self.members.contains_key(name)
    }

    pub(crate) fn get_member<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&self.bytes[self.members.get(name)?.clone()]).ok()
    }

    pub(crate) fn set_member(&mut self, name: &str, value: &Value) {
        let end = self.members.last().map_or(0, |(_, last)| last.end);
        self.changes.push(match self.members.get(name) {
            Some(old) => (old.clone(), value.to_string()),
            None => (end..end, format!(",\"{name}\":{value}")),
        });
    }

    pub(crate) fn into_bytes(mut self) -> Bytes {
        if self.changes.is_empty() {
            return self.bytes;
        }
        let mut bytes = Vec::from(self.bytes);
        self.changes.sort_by_key(|(old, _)| std::cmp::Reverse(old.start));
        for (old, new) in self.changes {
            bytes.splice(old, new.into_bytes());
        }
        bytes.into()
    }
}

/// Returns the offset after `delimiter` if it is the first non-whitespace byte at or after
/// `offset`.
fn skip_delimiter(bytes: &[u8], offset: usize, delimiter: u8) -> Option<usize> {
    let rest = bytes[offset..].trim_ascii_start().strip_prefix(&[delimiter])?;
    Some(bytes.len() - rest.len())
}

/// Parses the JSON value at `offset`, and returns it with its end offset.
fn parse_value_at<T: DeserializeOwned>(bytes: &[u8], offset: usize) -> Result<(T, usize)> {
    let mut values = serde_json::Deserializer::from_slice(&bytes[offset..]).into_iter();
    let value = values.next().context("unexpected end of input")??;
    Ok((value, offset + values.byte_offset()))
}
