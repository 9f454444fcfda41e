//! Identifier types. Each kind of id has its own type, so that they cannot be confused.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! define_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn new(value: impl Into<String>) -> Self {
                Self(value.into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

define_id! {
    /// A plan's slug, such as `rate-limiting`.
    PlanId
}
define_id! {
    /// A unit's id within its plan, such as `U3` or `U4a`.
    UnitId
}
define_id! {
    /// A branch, without `refs/heads/`.
    BranchName
}
define_id! {
    /// The full hexadecimal id of a commit.
    CommitId
}
define_id! {
    /// The full hexadecimal id of a tree.
    TreeId
}

impl BranchName {
    pub fn to_full_ref(&self) -> String {
        format!("refs/heads/{self}")
    }
}

impl CommitId {
    pub fn as_short_str(&self) -> &str {
        self.0.get(..8).unwrap_or(&self.0)
    }
}

/// One unit of one plan, written `<plan-id>/<unit>`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct UnitRef {
    pub plan: PlanId,
    pub unit: UnitId,
}

impl fmt::Display for UnitRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.plan, self.unit)
    }
}

/// The idempotency key of one effect: it is looked up before the effect is retried.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StepKey {
    pub owner: UnitRef,
    pub round: u32,
    pub kind: String,
    /// Unique within a unit.
    #[serde(rename = "n")]
    pub sequence_number: u32,
}

impl fmt::Display for StepKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { owner: UnitRef { plan, unit }, round, kind, sequence_number } = self;
        write!(f, "{plan}:{unit}/{round}/{kind}/{sequence_number}")
    }
}

/// The kind of task that an agent performs.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Coding,
    Review,
    Fix,
    Resolve,
    Orchestrate,
    Explore,
}

impl Role {
    pub const ALL: [Self; 6] =
        [Self::Coding, Self::Review, Self::Fix, Self::Resolve, Self::Orchestrate, Self::Explore];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Coding => "coding",
            Self::Review => "review",
            Self::Fix => "fix",
            Self::Resolve => "resolve",
            Self::Orchestrate => "orchestrate",
            Self::Explore => "explore",
        }
    }

    /// Whether the changes that this role makes in its workspace are saved.
    pub fn is_writer(self) -> bool {
        matches!(self, Self::Coding | Self::Fix | Self::Resolve)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
