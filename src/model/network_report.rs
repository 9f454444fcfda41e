//! The connections that a child requested from the network proxy.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NetworkReport {
    /// The hosts that the rules allowed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub contacted: BTreeSet<String>,
    /// The destinations that the rules refused, as `host:port`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub refused: BTreeSet<String>,
    /// The hosts that a baseline's set-up contacted. They are added to the allow-list.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub setup_hosts: BTreeSet<String>,
}

impl NetworkReport {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
