//! Decides whether the privileged settings of a checkout may take effect.
//!
//! A value is trusted if the user wrote it in this clone, or accepted it with `shipctl trust`.

mod origin;
mod setting;
mod store;

use anyhow::Result;

pub(crate) use self::setting::PrivilegedSetting;
use self::setting::{NOTIFY_KEY, list_config_settings, list_notify_scripts};
pub(crate) use self::store::TrustStore;
use super::load::CONFIG_FILE_NAME;
use super::model::Config;
use crate::error::error_with_hint;
use crate::git::Git;
use crate::logging::LogError;

/// The privileged settings of a checkout, partitioned by whether they may take effect.
#[derive(Debug, Default)]
pub(crate) struct TrustStatus {
    pub trusted: Vec<PrivilegedSetting>,
    pub untrusted: Vec<PrivilegedSetting>,
}

impl Config {
    /// Loads the config of the checkout, and fails if a privileged setting is untrusted. Every caller
    /// that uses a privileged setting must load the config with this function.
    pub(crate) fn load_trusted(git: &Git) -> Result<Self> {
        let config = Self::load(git.root())?;
        TrustStatus::evaluate(git, &config)?.ensure_trusted()?;
        Ok(config)
    }
}

impl TrustStatus {
    /// Classifies the settings of `config`, which was read from the checkout. Changes nothing.
    pub(crate) fn evaluate(git: &Git, config: &Config) -> Result<Self> {
        let store = TrustStore::new(git);
        let settings = list_config_settings(config, git.root())?;
        let new_settings: Vec<_> =
            settings.iter().filter(|setting| !store.contains(setting)).cloned().collect();
        let has_new_notify = new_settings.iter().any(|setting| setting.key == NOTIFY_KEY);
        let untrusted = origin::filter_foreign_settings(git, new_settings)?;
        // A user who writes a `notify` command chooses the current version of its scripts.
        let has_chosen_scripts =
            has_new_notify && untrusted.iter().all(|setting| setting.key != NOTIFY_KEY);
        let trusted = settings.into_iter().filter(|setting| !untrusted.contains(setting)).collect();
        let mut status = Self { trusted, untrusted };
        for script in list_notify_scripts(git, config)? {
            let setting = script.to_setting();
            if has_chosen_scripts
                || store.contains(&setting)
                || origin::is_local_file_version(git, &script.path, &script.content)?
            {
                status.trusted.push(setting);
            } else {
                status.untrusted.push(setting);
            }
        }
        Ok(status)
    }

    /// Fails if a setting is untrusted. The error lists those settings.
    pub(crate) fn ensure_trusted(&self) -> Result<()> {
        if self.untrusted.is_empty() {
            return Ok(());
        }
        let lines: String = self.untrusted.iter().map(|setting| format!("\n  {setting}")).collect();
        Err(error_with_hint(
            format!(
                "{CONFIG_FILE_NAME} has privileged settings that were not written in this clone:{lines}"
            ),
            "review them, then accept them with `shipctl trust`, or remove them from the file",
        ))
    }
}

/// Stores the trusted settings of `config`, so that they stay trusted after the reflog expires. A
/// failure does not affect the current run.
pub(crate) fn remember_trusted_settings(git: &Git, config: &Config) {
    TrustStatus::evaluate(git, config)
        .and_then(|status| TrustStore::new(git).insert(&status.trusted))
        .ok_or_log("store the trusted settings");
}
