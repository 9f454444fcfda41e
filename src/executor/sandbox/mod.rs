//! Restricts a process: namespaces and Landlock on Linux, Seatbelt on macOS.

mod checkout_variables;
mod credentials;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(not(target_os = "linux"))]
mod no_namespaces;
mod package_settings;
mod paths;
mod policy;
mod private_home;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
mod settings_filter;
mod toolchains;

use anyhow::Result;

pub(crate) use self::checkout_variables::redirect_checkout_variables;
pub(crate) use self::credentials::{is_credential_variable, list_credential_paths};
#[cfg(target_os = "linux")]
use self::landlock as backend;
#[cfg(target_os = "linux")]
pub(crate) use self::namespaces::{Namespaces, find_namespace_fix};
#[cfg(not(target_os = "linux"))]
pub(crate) use self::no_namespaces::{Namespaces, find_namespace_fix};
pub(crate) use self::package_settings::{
    PackageSettings, describe_unreadable_settings, list_inherited_settings_files,
};
pub(crate) use self::paths::{Symlink, canonicalize_all, canonicalize_lenient};
pub(crate) use self::policy::{Redirect, SandboxPolicy};
pub(crate) use self::private_home::PrivateHome;
#[cfg(target_os = "macos")]
use self::seatbelt as backend;
pub(crate) use self::toolchains::{allow_agent_command, allow_toolchains, list_env_files};
use crate::error::HintExt;
pub(crate) use backend::Confiner;

pub(crate) const DISABLE_SANDBOX_HINT: &str = "to run children unconfined, as inside a container or a virtual machine of \
                       their own, set `sandbox.enabled` to false in .shipctl.yml";

/// Returns the name of this machine's sandbox mechanism, or an error if it has none.
pub(crate) fn detect_mechanism() -> Result<&'static str> {
    backend::detect_mechanism().with_hint(DISABLE_SANDBOX_HINT)
}
