//! Who may merge a unit.

use serde::{Deserialize, Serialize};

use crate::config::{self, MergeActor};

/// Whether the runner may merge a unit automatically.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergePermission {
    Runner,
    /// Only the user may merge it, for this reason.
    User(String),
}

/// The inputs that determine a unit's [`MergePermission`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MergePolicy<'a> {
    pub config_actor: Option<MergeActor>,
    pub plan_actor: Option<MergeActor>,
    pub flag_actor: Option<MergeActor>,
    /// The work comes from a plan file, not from `--task`, `--pr` or `ask`.
    pub from_file: bool,
    /// Units land on an integration branch.
    pub integrate: bool,
    pub is_release: bool,
    /// A file that the unit changes and that controls the runner: the config, or the notify hook.
    pub changed_settings_file: Option<&'a str>,
    /// The orchestrator added the unit to a plan that the user wrote.
    pub is_unplanned: bool,
}

impl MergePolicy<'_> {
    pub(crate) fn resolve_permission(self) -> MergePermission {
        let (user, runner) = (Some(MergeActor::User), Some(MergeActor::Runner));
        MergePermission::User(if let Some(file) = self.changed_settings_file {
            format!("it changes {file}")
        } else if self.is_release {
            "it is a release pull request".into()
        } else if self.is_unplanned {
            "the orchestrator created this unit, which is not in the plan".into()
        } else if self.integrate {
            return MergePermission::Runner;
        } else if self.config_actor == user {
            format!("{} says `merge: person`", config::CONFIG_FILE_NAME)
        } else if self.plan_actor == user {
            "the plan says `merge: person`".into()
        } else if self.flag_actor == user {
            "the run says `--merge person`".into()
        } else if self.flag_actor == runner || (self.config_actor == runner && self.from_file) {
            return MergePermission::Runner;
        } else {
            "automatic merging is not enabled (`--merge runner`)".into()
        })
    }
}
