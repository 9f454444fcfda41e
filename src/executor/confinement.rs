//! The environment and the sandbox of one step's processes.

mod child_access;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use anyhow::Result;

use self::child_access::ChildAccess;
use super::file_system;
use super::network::ChildNetwork;
use super::process_tree::MARKER_VARIABLE;
use super::sandbox::{self, Confiner, DISABLE_SANDBOX_HINT, Namespaces};
use super::source_repository::{SourceRepository, get_state_home};
use super::supervisor_spec::SupervisorSpec;
use crate::agent;
use crate::config::{NetworkMode, SandboxConfig};
use crate::error::{HintExt, error_with_hint};
use crate::git::REPOSITORY_VARIABLES;
use crate::home::get_home_directory;
use crate::local_server::Loopback;
use crate::logging::LogError;
use crate::secrets::Secrets;

/// The working directory, environment and sandbox that all processes of a step share.
pub(crate) struct Confinement {
    pub working_directory: PathBuf,
    temp_directory: PathBuf,
    env: BTreeMap<OsString, OsString>,
    /// `None` if `sandbox.enabled` is false.
    access: Option<ChildAccess>,
    /// `None` if `sandbox.enabled` is false or the system refuses namespaces.
    namespaces: Option<Namespaces>,
    config: SandboxConfig,
    /// Started for the first child process. shipctl's own git commands need none.
    network: OnceLock<ChildNetwork>,
}

/// Creates sandboxed commands that run in the workspace with the step's environment.
pub(crate) struct Launcher {
    working_directory: PathBuf,
    env: BTreeMap<OsString, OsString>,
    sandbox: Option<Confiner>,
}

/// Returns a description of the sandbox, or an error if children cannot run on this machine.
pub(crate) fn check_confinement(
    source: &SourceRepository,
    config: &SandboxConfig,
) -> Result<String> {
    file_system::create_directory(&source.state_directory)
        .with_hint("set XDG_STATE_HOME to a writable directory")?;
    if !config.enabled {
        return Ok("not confined".into());
    }
    for configured_path in &config.write {
        let path = sandbox::canonicalize_lenient(&source.resolve_path(configured_path));
        if path.starts_with(&source.git_dir) || source.checkout.as_ref() == Some(&path) {
            return Err(error_with_hint(
                format!(
                    "`sandbox.write` names {}, which is the repository",
                    configured_path.display()
                ),
                "remove it: a child works in a clone of its own, which it can always write",
            ));
        }
    }
    let mechanism = sandbox::detect_mechanism()?;
    Ok(match create_namespaces(config) {
        Ok(namespaces) if namespaces.get_network_namespace().is_some() => {
            let reachable = match config.network {
                NetworkMode::Allowlist => "the allow-list",
                NetworkMode::Public | NetworkMode::Open => "the internet",
            };
            format!(
                "confined by namespaces and {mechanism}: private home, /tmp and network, with a \
                 proxy to {reachable}"
            )
        }
        Ok(_) => {
            format!("confined by namespaces and {mechanism}: private home and /tmp, open network")
        }
        Err(error) => format!(
            "confined by {mechanism} alone ({error}): private home, no literal /tmp, and direct \
             network connections are not restricted"
        ),
    })
}

/// Collects the secrets in this process's environment, for redaction.
pub(crate) fn collect_environment_secrets() -> Secrets {
    let mut secrets = Secrets::default();
    for (name, value) in env::vars_os() {
        secrets.add_from_variable(&name, &value, agent::is_withheld_variable(&name));
    }
    secrets
}

impl Confinement {
    pub(crate) fn new(spec: &SupervisorSpec, work_tree: &Path) -> Result<Self> {
        let SupervisorSpec { job, source, .. } = spec;
        let config = &job.sandbox;
        let is_exempt = |name: &OsStr| is_passed_through(name, config);
        let mut env: BTreeMap<_, _> =
            env::vars_os().filter(|(name, _)| is_inherited(name, config)).collect();
        // A checkout that contains the home directory contains the user's toolchains too.
        if let Some(checkout) = &source.checkout
            && !get_home_directory().starts_with(checkout)
        {
            sandbox::redirect_checkout_variables(&mut env, checkout, work_tree, is_exempt);
        }
        let mut set_variable = |name: &str, value: &OsStr| env.insert(name.into(), value.into());
        set_variable("PWD", work_tree.as_ref());
        set_variable("TMPDIR", spec.temp_directory().as_ref());
        set_variable(MARKER_VARIABLE, spec.marker.as_ref());
        set_variable("SHIPCTL_BASE", job.base.as_str().as_ref());
        set_variable("SHIPCTL_UNIT", job.key.owner.unit.as_str().as_ref());
        set_variable("SHIPCTL_STEP", job.key.to_string().as_ref());
        // Children are non-interactive, so prompts and editors must not block.
        set_variable("GIT_TERMINAL_PROMPT", "0".as_ref());
        set_variable("GIT_EDITOR", "true".as_ref());

        let namespaces = config
            .enabled
            .then(|| create_namespaces(config).ok_or_log("create namespaces"))
            .flatten();
        let access = (config.enabled)
            .then(|| ChildAccess::new(spec, work_tree, namespaces.is_some(), &mut env, is_exempt));
        let (working_directory, temp_directory) = (work_tree.to_owned(), spec.temp_directory());
        Ok(Self {
            working_directory,
            temp_directory,
            env,
            access,
            namespaces,
            config: config.clone(),
            network: OnceLock::new(),
        })
    }

    /// Returns `None` if the step's processes use the host's network without a proxy.
    pub(crate) fn get_or_start_network(&self) -> Result<Option<&ChildNetwork>> {
        if let Some(access) = &self.access
            && self.config.network != NetworkMode::Open
            && self.network.get().is_none()
        {
            let namespace = self.namespaces.as_ref().and_then(Namespaces::get_network_namespace);
            let loopback = namespace.map_or_else(Loopback::default, |namespace| {
                Loopback::in_namespace(move |address| namespace.create_socket(address.is_ipv6()))
            });
            let settings = &access.package_settings;
            let network = ChildNetwork::start(&self.config, loopback, settings.proxy.as_ref())?;
            network.allow_urls(&settings.urls)?;
            self.network.get_or_init(|| network);
        }
        Ok(self.network.get())
    }

    pub(crate) fn has_private_network(&self) -> bool {
        self.namespaces.as_ref().and_then(Namespaces::get_network_namespace).is_some()
    }

    pub(crate) fn get_variable(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// Creates a launcher whose processes also have access to the `read` and `write` paths.
    pub(crate) fn create_launcher(&self, read: &[PathBuf], write: &[PathBuf]) -> Result<Launcher> {
        if let Some(access) = &self.access {
            let mut home = access.home.clone();
            let state_home = get_state_home();
            for path in read.iter().chain(write).filter(|path| !path.starts_with(&state_home)) {
                home.link_user_path(path);
            }
            home.write_entries()?;
            file_system::create_directory(&self.temp_directory)?;
            // A service that root starts may switch to another user, who needs `/tmp` too.
            if self.namespaces.is_some() && nix::unistd::geteuid().is_root() {
                fs::set_permissions(&self.temp_directory, fs::Permissions::from_mode(0o1777))?;
            }
        }
        let mut launcher = self.build_launcher(self.namespaces.as_ref(), read, write)?;
        if let Some(network) = self.get_or_start_network()? {
            network.set_proxy_variables(&mut launcher.env);
        }
        Ok(launcher)
    }

    /// Creates a launcher for shipctl's own git commands, which can also write `git_dir`. They need
    /// neither a home directory nor namespaces.
    pub(crate) fn create_git_launcher(&self, git_dir: &Path) -> Result<Launcher> {
        let mut launcher = self.build_launcher(None, &[], &[git_dir.to_owned()])?;
        launcher.env.insert("TMPDIR".into(), self.temp_directory.clone().into());
        // git would read a child's attributes file from these directories.
        launcher.env.insert("HOME".into(), git_dir.into());
        launcher.env.remove(OsStr::new("XDG_CONFIG_HOME"));
        Ok(launcher)
    }

    fn build_launcher(
        &self,
        namespaces: Option<&Namespaces>,
        read: &[PathBuf],
        write: &[PathBuf],
    ) -> Result<Launcher> {
        let sandbox = self.access.as_ref().map(|access| {
            let mut policy = access.policy.clone();
            read.iter().for_each(|path| policy.allow_read(path));
            write.iter().for_each(|path| policy.allow_write(path));
            Confiner::new(&policy, namespaces, &self.working_directory)
        });
        Ok(Launcher {
            working_directory: self.working_directory.clone(),
            env: self.env.clone(),
            sandbox: sandbox.transpose().with_hint(DISABLE_SANDBOX_HINT)?,
        })
    }
}

impl Launcher {
    pub(crate) fn create_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = match &self.sandbox {
            Some(sandbox) => sandbox.create_command(program.as_ref()),
            None => Command::new(program),
        };
        command.current_dir(&self.working_directory).env_clear().envs(&self.env);
        command
    }
}

fn create_namespaces(config: &SandboxConfig) -> Result<Namespaces> {
    Namespaces::create(config.network != NetworkMode::Open)
}

fn is_passed_through(name: &OsStr, config: &SandboxConfig) -> bool {
    config.env.iter().any(|allowed_name| name == allowed_name.as_str())
}

fn is_inherited(name: &OsStr, config: &SandboxConfig) -> bool {
    let name_text = name.to_string_lossy();
    let refers_to_user_files = REPOSITORY_VARIABLES.contains(&&*name_text)
        || ["GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS", "CARGO_TARGET_DIR"].contains(&&*name_text)
        || name_text.starts_with("GIT_CONFIG_VALUE_")
        || name_text.starts_with("SHIPCTL_");
    is_passed_through(name, config)
        || !(refers_to_user_files
            || agent::is_withheld_variable(name)
            || sandbox::is_credential_variable(&name_text))
}
