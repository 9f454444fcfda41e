//! Accessors for the agents' JSON settings, whose schemas shipctl does not control.

use serde_json::{Map, Value};

/// Returns the members of `object` whose keys are in `names`.
pub(crate) fn select_members(object: &Value, names: &[&str]) -> Map<String, Value> {
    names.iter().filter_map(|&name| Some((name.to_owned(), object.get(name)?.clone()))).collect()
}

/// Returns `value` as a trimmed string, or `None` if it is empty or not a string.
pub(crate) fn get_trimmed_string(value: &Value) -> Option<String> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
}

/// Returns the members of `object` whose values are non-empty strings.
pub(crate) fn collect_string_members(object: &Value) -> Vec<(String, String)> {
    let members = object.as_object().into_iter().flatten();
    members.filter_map(|(name, value)| Some((name.clone(), get_trimmed_string(value)?))).collect()
}
