//! Converts a result's JSON Schema to the dialects that agents and providers accept.

use schemars::Schema;
use serde_json::{Map, Value};

/// Inlines the references in `schema` and removes the keywords that some validators reject.
pub(crate) fn to_portable_schema(schema: &Schema) -> Value {
    rewrite_node(schema.as_value(), schema.as_value(), &|_| {})
}

/// Converts `schema` to OpenAI's strict form, in which every property is required and no other is
/// allowed.
pub(crate) fn to_strict_schema(schema: &Schema) -> Value {
    rewrite_node(schema.as_value(), schema.as_value(), &|node| {
        if let Some(Value::Object(members)) = node.get("properties") {
            node.insert("required".into(), members.keys().cloned().collect());
            node.insert("additionalProperties".into(), false.into());
        }
    })
}

/// No result type is recursive, so inlining terminates.
fn rewrite_node(
    node: &Value,
    root: &Value,
    postprocess: &dyn Fn(&mut Map<String, Value>),
) -> Value {
    let Some(keywords) = node.as_object() else { return node.clone() };
    let rewrite_child = |node: &Value| rewrite_node(node, root, postprocess);
    let target =
        node["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    let mut merged = target.and_then(Value::as_object).cloned().unwrap_or_default();
    merged.extend(keywords.clone());
    let mut output = Map::new();
    for (keyword, value) in merged {
        let (keyword, value) = match (keyword.as_str(), &value) {
            ("$schema" | "$defs" | "$ref" | "title" | "format" | "default", _) => continue,
            ("properties", Value::Object(members)) => (
                keyword,
                members.iter().map(|(name, node)| (name.clone(), rewrite_child(node))).collect(),
            ),
            ("anyOf" | "oneOf", Value::Array(choices)) => {
                ("anyOf".to_owned(), choices.iter().map(rewrite_child).collect())
            }
            ("items", node) => (keyword, rewrite_child(node)),
            _ => (keyword, value),
        };
        output.insert(keyword, value);
    }
    postprocess(&mut output);
    output.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::contract::WorkResult;

    #[test]
    fn references_are_inlined_and_keyword_named_properties_are_kept() {
        let schema = to_portable_schema(&schemars::schema_for!(WorkResult));
        assert!(!schema.to_string().contains("\"$"));
        assert_eq!(schema["properties"]["title"]["type"], "string");
        let action = &schema["properties"]["dispositions"]["items"]["properties"]["action"];
        assert_eq!(action["enum"], json!(["fixed", "declined"]));
    }

    #[test]
    fn strict_schema_forbids_additional_properties_and_keeps_options_nullable() {
        let schema = to_strict_schema(&schemars::schema_for!(WorkResult));
        let handoff = &schema["properties"]["handoff"];
        assert_eq!(handoff["required"], json!(["deviations", "follow_ups", "unproven"]));
        assert_eq!(handoff["properties"]["unproven"]["items"]["additionalProperties"], false);
        assert_eq!(schema["properties"]["question"]["type"], json!(["string", "null"]));
    }
}
