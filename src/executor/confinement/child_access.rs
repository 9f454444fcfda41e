//! Decides which files a step's processes can access, and what their home directory contains.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::agent;
use crate::executor::file_system;
use crate::executor::job::JobKind;
use crate::executor::sandbox::{
    self, PackageSettings, PrivateHome, Redirect, SandboxPolicy, Symlink, canonicalize_lenient,
};
use crate::executor::source_repository::get_state_home;
use crate::executor::supervisor_spec::SupervisorSpec;
use crate::home::{expand_tilde, get_home_directory};
use crate::logging::LogError;

/// In a mount namespace, each of these is the step's temporary directory.
const TEMP_DIRECTORIES: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

/// The parts of `/run` that name resolution and NixOS need. The rest has the host's sockets.
const SYSTEM_RUNTIME_PATHS: [&str; 6] = [
    "/etc/resolv.conf",
    "/run/current-system",
    "/run/nscd",
    "/run/opengl-driver",
    "/run/systemd/userdb",
    "/run/wrappers",
];

/// The supervisor writes these beside a work tree, so none may be a symlink to a user's directory.
const RESERVED_SIBLING_NAMES: [&str; 12] = [
    "gradle-cache",
    "agent",
    "git",
    "home",
    "home-reading",
    "home-writing",
    "in",
    "out",
    "seed",
    "snapshot",
    "strays",
    "unsaved",
];

pub(super) struct ChildAccess {
    pub policy: SandboxPolicy,
    pub home: PrivateHome,
    pub package_settings: PackageSettings,
}

impl ChildAccess {
    /// Also updates `env`, except for the variables for which `is_exempt` is true.
    pub(super) fn new(
        spec: &SupervisorSpec,
        work_tree: &Path,
        has_namespaces: bool,
        env: &mut BTreeMap<OsString, OsString>,
        is_exempt: impl Fn(&OsStr) -> bool,
    ) -> Self {
        let SupervisorSpec { job, source, settings, .. } = spec;
        let mut policy = SandboxPolicy { hidden: list_hidden_paths(spec), ..Default::default() };
        let mut home = create_private_home(spec, work_tree, has_namespaces);
        for path in [work_tree, &spec.temp_directory(), &home.directory, &home.gradle_cache] {
            policy.allow_write(path);
        }
        for path in [source.objects_directory(), source.git_dir.join("lfs/objects")]
            .iter()
            .chain(settings.submodule_objects.values())
        {
            policy.allow_read(path);
        }
        for path in SYSTEM_RUNTIME_PATHS.map(Path::new).into_iter().filter(|path| path.exists()) {
            policy.allow_read(path);
        }

        sandbox::allow_toolchains(&mut policy, &mut home, env);
        let identity = [job.identity.name.as_str(), &job.identity.email];
        let package_settings =
            PackageSettings::generate(&mut policy, &mut home, env, identity, &is_exempt);
        if let JobKind::Agent(agent_job) = &job.kind {
            let config = &agent_job.agent.config;
            let command = config.command.as_deref().unwrap_or_default();
            sandbox::allow_agent_command(&mut policy, &mut home, command);
            // Every launcher of the step must generate the same entries.
            config.write.iter().for_each(|path| home.link_user_path(&expand_tilde(path)));
        }
        let mut access = Self { policy, home, package_settings };
        access.allow_configured_paths(spec, work_tree, has_namespaces);
        if has_namespaces {
            access.redirect_directories(&spec.temp_directory());
        } else {
            access.allow_shared_paths(work_tree);
        }

        for (name, value) in access.list_variables(spec, work_tree, env) {
            match value {
                _ if is_exempt(name.as_ref()) && env.contains_key(OsStr::new(name)) => None,
                Some(value) => env.insert(name.into(), value),
                None => env.remove(OsStr::new(name)),
            };
        }
        access
    }

    /// Allows the paths in `sandbox.read` and `sandbox.write`.
    fn allow_configured_paths(
        &mut self,
        spec: &SupervisorSpec,
        work_tree: &Path,
        has_namespaces: bool,
    ) {
        let (config, source) = (&spec.job.sandbox, &spec.source);
        for path in &config.read {
            self.policy.allow_read(&source.resolve_path(path));
        }
        for path in config.write.iter().map(|path| source.resolve_path(path)) {
            if !path.exists() {
                fs::create_dir_all(&path).ok_or_log(format_args!("create {}", path.display()));
            }
            self.policy.allow_write(&path);
        }
        for configured_path in config.read.iter().chain(&config.write) {
            self.home.link_user_path(&expand_tilde(configured_path));
            let Some(checkout) = &source.checkout else { continue };
            let path = source.resolve_path(configured_path);
            for link in list_sibling_symlinks(&path, checkout, work_tree) {
                let is_reserved =
                    RESERVED_SIBLING_NAMES.iter().any(|name| link.path.ends_with(name));
                if has_namespaces {
                    self.policy.symlinks.push(link);
                } else if !is_reserved && !link.path.is_symlink() {
                    symlink(&link.target, &link.path)
                        .ok_or_log(format_args!("create {}", link.path.display()));
                }
            }
        }
    }

    fn redirect_directories(&mut self, temp_directory: &Path) {
        let source = canonicalize_lenient(temp_directory);
        for path in TEMP_DIRECTORIES.iter().filter_map(|path| fs::canonicalize(path).ok()) {
            self.policy.redirects.push(Redirect { path, source: source.clone() });
        }
        let PrivateHome { cache_directory, cache_mount_point, .. } = &self.home;
        self.policy
            .redirects
            .push(Redirect { path: cache_mount_point.clone(), source: cache_directory.clone() });
    }

    /// Allows the paths that tools need if there is no mount namespace.
    fn allow_shared_paths(&mut self, work_tree: &Path) {
        self.policy.allow_write(&self.home.cache_directory);
        let user_home = canonicalize_lenient(&get_home_directory());
        for path in sandbox::list_inherited_settings_files(&user_home, work_tree) {
            self.policy.allow_read(&path);
        }
        // pnpm and .NET keep their locks here, regardless of `TMPDIR`.
        let user_id = nix::unistd::geteuid().as_raw();
        for name in [&format!("pnpm-store-operation-locks-{user_id}"), ".dotnet"] {
            let path = Path::new("/tmp").join(name);
            file_system::create_directory(&path).ok_or_log("create a lock directory");
            // Another user may have created the path, possibly as a symlink.
            if file_system::is_real_directory(&path)
                && path.metadata().is_ok_and(|metadata| metadata.uid() == user_id)
            {
                self.policy.allow_write(&path);
            }
        }
    }

    fn list_variables(
        &self,
        spec: &SupervisorSpec,
        work_tree: &Path,
        env: &BTreeMap<OsString, OsString>,
    ) -> Vec<(&'static str, Option<OsString>)> {
        let has_private_tmp = !self.policy.redirects.is_empty()
            && !self.policy.read.iter().chain(&self.policy.write).any(|path| path == "/tmp");
        let temp_directory = if has_private_tmp { "/tmp".into() } else { spec.temp_directory() };
        // Java ignores `HOME` and `TMPDIR`. The user's options come last, so they take precedence.
        let mut java_options = OsString::from(format!(
            "\"-Duser.home={}\" \"-Djava.io.tmpdir={}\"",
            self.home.directory.display(),
            temp_directory.display()
        ));
        if let Some(user_options) = env.get(OsStr::new("JAVA_TOOL_OPTIONS")) {
            java_options.extend([OsStr::new(" "), user_options]);
        }
        let mut variables = self.home.list_variables(env);
        variables.extend([
            ("JAVA_TOOL_OPTIONS", Some(java_options)),
            ("MISE_TRUSTED_CONFIG_PATHS", Some(work_tree.into())),
            // zsh writes here-documents under this prefix.
            ("TMPPREFIX", Some(temp_directory.join("zsh").into())),
            ("TMPDIR", Some(temp_directory.into())),
            ("TMP", None),
            ("TEMP", None),
        ]);
        if !self.policy.redirects.is_empty() {
            // A hard link cannot cross from the cache's mount to the workspace's.
            variables.push(("UV_LINK_MODE", Some("copy".into())));
        }
        // git fails on an unreadable config file.
        if spec.settings.secret_files.iter().any(|file| !file.starts_with(&spec.source.git_dir)) {
            variables.push(("GIT_CONFIG_NOSYSTEM", Some("1".into())));
        }
        variables
    }
}

fn list_hidden_paths(spec: &SupervisorSpec) -> Vec<PathBuf> {
    let source = &spec.source;
    let mut paths = sandbox::list_credential_paths();
    paths.extend(agent::list_login_paths());
    paths.extend(spec.settings.secret_files.iter().cloned());
    paths.extend([get_home_directory(), get_state_home(), env::temp_dir()]);
    paths.extend(["/tmp", "/var/tmp", "/run"].map(PathBuf::from));
    paths.extend([source.git_dir.clone(), source.state_directory.clone()]);
    // For a linked worktree, this is the main checkout.
    let main_checkout = source.git_dir.parent().filter(|_| source.git_dir.ends_with(".git"));
    paths.extend(main_checkout.map(Path::to_owned));
    if let Some(checkout) = &source.checkout {
        paths.extend(sandbox::list_env_files(checkout).chain([checkout.clone()]));
    }
    let mut paths = sandbox::canonicalize_all(&paths);
    // A user without a home directory has `/`, and a credential file may link to `/dev/null`.
    paths.retain(|path| path.parent().is_some() && path != "/dev/null");
    paths
}

/// Agents and gates have separate caches. In a mount namespace both appear at the same path, so
/// build outputs that were copied from a gate's checkout stay valid.
fn create_private_home(
    spec: &SupervisorSpec,
    work_tree: &Path,
    has_namespaces: bool,
) -> PrivateHome {
    let (home_name, cache_name) = match &spec.job.kind {
        JobKind::Agent(_) if spec.job.is_writing() => ("home-writing", "agents"),
        JobKind::Agent(_) => ("home-reading", "agents"),
        _ => ("home", "gates"),
    };
    let caches = canonicalize_lenient(&spec.source.state_directory).join("cache");
    let mount_point = caches.join(if has_namespaces { "gates" } else { cache_name });
    // A gate's checkout is removed after each attempt, but its directory name is reused.
    let gradle_cache = match (&spec.job.kind, work_tree.parent().and_then(Path::file_name)) {
        (JobKind::Agent(_), _) | (_, None) => work_tree.with_file_name("gradle-cache"),
        (_, Some(slot_name)) => caches.join("gradle").join(slot_name),
    };
    let directory = work_tree.with_file_name(home_name);
    PrivateHome::new(directory, caches.join(cache_name), mount_point, gradle_cache)
}

/// Lists the symlinks beside `work_tree` that make `../name` resolve to the siblings of `checkout`
/// that `allowed_path` contains or is in.
fn list_sibling_symlinks(allowed_path: &Path, checkout: &Path, work_tree: &Path) -> Vec<Symlink> {
    let Some(parent) = checkout.parent() else { return Vec::new() };
    // The last component is not resolved, because the sibling may itself be a symlink.
    let allowed_path = match allowed_path.parent().zip(allowed_path.file_name()) {
        Some((directory, name)) => canonicalize_lenient(directory).join(name),
        None => canonicalize_lenient(allowed_path),
    };
    let siblings = match allowed_path.strip_prefix(parent).ok().and_then(|path| path.iter().next())
    {
        Some(name) => vec![parent.join(name)],
        None if parent.starts_with(&allowed_path) => file_system::list_directory(parent),
        None => Vec::new(),
    };
    (siblings.into_iter().filter(|sibling| sibling != checkout && sibling.is_dir()))
        .filter_map(|target| {
            Some(Symlink { path: work_tree.with_file_name(target.file_name()?), target })
        })
        .collect()
}
