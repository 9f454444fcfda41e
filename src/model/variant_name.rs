//! Enum variant names, taken from serde so that text output and JSON cannot disagree.

use serde::Serialize;

/// Returns the name under which serde serializes `variant`, which must be an externally tagged enum.
pub(crate) fn get_variant_name(variant: &impl Serialize) -> &'static str {
    serde_variant::to_variant_name(variant).expect("the value is an externally tagged enum")
}
