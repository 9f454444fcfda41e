//! Finds the programs in hidden directories that a child may read: those on `PATH`, those of
//! version managers, and a `command` agent's script.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::paths::canonicalize_lenient;
use super::policy::SandboxPolicy;
use super::private_home::PrivateHome;
use crate::executor::file_system;
use crate::home::{expand_tilde, get_home_directory, resolve_user_directory};

/// Installed programs and default versions, relative to the home directory.
const TOOLCHAIN_PATHS: &[&str] = &[
    ".asdf",
    ".bun/bin",
    ".bun/install/global",
    ".cache/Cypress",
    ".cache/ms-playwright",
    ".cache/puppeteer",
    ".cache/selenium",
    ".conda/envs",
    ".deno/bin",
    ".dotnet/tools",
    ".fnm",
    ".gem/ruby",
    ".ghcup",
    ".goenv",
    ".gradle/jdks",
    ".gvm",
    ".jdks",
    ".jenv",
    ".juliaup",
    ".local/bin",
    ".local/lib",
    ".local/pipx",
    ".local/share/fnm",
    ".local/share/gem/ruby",
    ".local/share/mise",
    ".local/share/pipx",
    ".local/share/pypoetry",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".m2/toolchains.xml",
    ".nix-profile",
    ".node-version",
    ".nodenv",
    ".nvm",
    ".nvmrc",
    ".opam",
    ".phpenv",
    ".pixi/envs",
    ".proto",
    ".pyenv",
    ".python-version",
    ".rbenv",
    ".rubies",
    ".ruby-version",
    ".rvm",
    ".rye",
    ".sdkman",
    ".tool-versions",
    ".volta",
    "Android/Sdk",
    "Library/Android/sdk",
    "Library/Application Support/fnm",
    "Library/Application Support/pipx",
    "Library/Application Support/pypoetry/venv",
    "Library/Caches/Cypress",
    "Library/Caches/ms-playwright",
    "Library/Java",
    "Library/Python",
    "sdk",
];

/// Each names a directory of installed programs or libraries.
const TOOLCHAIN_VARIABLES: &[&str] = &[
    "ANDROID_HOME",
    "ANDROID_SDK_ROOT",
    "ASDF_DATA_DIR",
    "ASDF_DIR",
    "CONDA_PREFIX",
    "DOTNET_ROOT",
    "FNM_DIR",
    "GEM_HOME",
    "GEM_PATH",
    "GOROOT",
    "GRADLE_HOME",
    "JAVA_HOME",
    "LD_LIBRARY_PATH",
    "M2_HOME",
    "MAVEN_HOME",
    "MISE_DATA_DIR",
    "NVM_DIR",
    "PIPX_HOME",
    "PKG_CONFIG_PATH",
    "PLAYWRIGHT_BROWSERS_PATH",
    "PYENV_ROOT",
    "RBENV_ROOT",
    "SDKMAN_DIR",
    "UV_TOOL_DIR",
    "VIRTUAL_ENV",
    "VOLTA_HOME",
];

/// A directory that contains one of these is entirely an installation: a virtual environment, a
/// conda environment, a JDK, Go, Maven or Flutter.
const INSTALLATION_MARKERS: [&str; 6] =
    ["pyvenv.cfg", "conda-meta", "lib/modules", "pkg/tool", "bin/m2.conf", "bin/cache/dart-sdk"];

/// The siblings of a `bin` directory that its programs need.
const PREFIX_DIRECTORIES: [&str; 5] = ["lib", "lib64", "libexec", "include", "share"];

const SCRIPT_EXTENSIONS: [&str; 11] =
    ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "php", "jar"];

/// Allows the user's toolchains, and links them into `home`. `env` is the child's environment.
pub(crate) fn allow_toolchains(
    policy: &mut SandboxPolicy,
    home: &mut PrivateHome,
    env: &BTreeMap<OsString, OsString>,
) {
    let (user_home, data_home) =
        (get_home_directory(), resolve_user_directory("XDG_DATA_HOME", ".local/share"));
    for name in TOOLCHAIN_PATHS {
        let path = (name.strip_prefix(".local/share/"))
            .map_or_else(|| user_home.join(name), |name| data_home.join(name));
        if allow_if_present(policy, &path) {
            home.add_symlink(name, &path);
        }
    }

    // These are linked entry by entry, so that a child can install a version that the user lacks.
    let rustup_home = resolve_user_directory("RUSTUP_HOME", ".rustup");
    let cargo_programs = resolve_user_directory("CARGO_HOME", ".cargo").join("bin");
    for (name, directory) in
        [(".rustup/toolchains", rustup_home.join("toolchains")), (".cargo/bin", cargo_programs)]
    {
        if allow_if_present(policy, &directory) {
            for path in file_system::list_directory(&directory) {
                home.add_symlink(Path::new(name).join(path.file_name().unwrap_or_default()), &path);
            }
        }
    }
    if let Ok(settings) = fs::read_to_string(rustup_home.join("settings.toml")) {
        home.add_file(".rustup/settings.toml", settings);
    }
    let uv_pythons = (env::var_os("UV_PYTHON_INSTALL_DIR"))
        .map_or_else(|| data_home.join("uv/python"), PathBuf::from);
    if allow_if_present(policy, &uv_pythons) {
        let directories = file_system::list_directory(&uv_pythons).into_iter().rev();
        home.program_directories
            .extend(directories.map(|path| path.join("bin")).filter(|path| path.is_dir()));
    }

    let list_paths = |name: &str| env.get(OsStr::new(name)).into_iter().flat_map(env::split_paths);
    for path in TOOLCHAIN_VARIABLES.iter().flat_map(|name| list_paths(name)) {
        allow_if_present(policy, &path);
    }
    let mut program_directories: Vec<_> =
        list_paths("PATH").filter(|path| path.is_absolute()).collect();
    program_directories.sort();
    program_directories.dedup();
    for directory in program_directories {
        // The system's directories are large, and rarely link to the user's files.
        let is_user_directory = directory.starts_with(&user_home)
            || policy.is_hidden(&canonicalize_lenient(&directory));
        if is_user_directory || directory == Path::new("/usr/local/bin") {
            allow_program_directory(policy, &directory);
            allow_symlink_targets(policy, &directory);
        }
    }
}

/// Allows each program or script that `command` names by an absolute path, and the files beside it.
pub(crate) fn allow_agent_command(
    policy: &mut SandboxPolicy,
    home: &mut PrivateHome,
    command: &[String],
) {
    // An argument may be a shell line, as in `sh -c "python ~/agent.py"`.
    let words = command.iter().flat_map(|argument| shlex::split(argument).unwrap_or_default());
    let program = command.first().filter(|name| !name.contains('/'));
    let program =
        program.and_then(|name| which::which(name).ok()?.into_os_string().into_string().ok());
    for word in command.iter().cloned().chain(words).chain(program) {
        let path = expand_tilde(Path::new(&word.replacen("$HOME", "~", 1)));
        let is_script =
            SCRIPT_EXTENSIONS.iter().any(|name| path.extension() == Some(name.as_ref()));
        let is_program = path.metadata().is_ok_and(|metadata| {
            metadata.is_file() && (is_script || metadata.permissions().mode() & 0o111 != 0)
        });
        if path.is_absolute() && is_program {
            allow_program(policy, &path, |_| true);
            home.link_user_path(&path);
        }
    }
}

/// Lists the `.env*` files in `directory`.
pub(crate) fn list_env_files(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    (entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b".env")))
        .map(|entry| entry.path())
        .filter(|path| path.is_file())
}

fn allow_symlink_targets(policy: &mut SandboxPolicy, directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_symlink())
            && let Ok(target) = entry.path().read_link()
            && target.components().count() > 1
        {
            allow_program(policy, &directory.join(target), is_installation_directory);
        }
    }
}

/// True if `directory` belongs to an installed program, rather than to a project, dotfiles or
/// downloads.
fn is_installation_directory(directory: &Path) -> bool {
    let (directory, user_home) = (canonicalize_lenient(directory), get_home_directory());
    let mut ancestors = directory.ancestors().take_while(|path| *path != user_home);
    let is_prefix = |path: &Path| path.join("lib").is_dir() || path.join("libexec").is_dir();
    let is_installed = directory.ends_with("node_modules")
        || directory.ends_with("bin") && directory.parent().is_some_and(is_prefix);
    is_installed && !ancestors.any(|path| path.join(".git").exists())
}

/// Allows the file `path`, and its directory if `should_allow_directory` is true for that.
fn allow_program(
    policy: &mut SandboxPolicy,
    path: &Path,
    should_allow_directory: fn(&Path) -> bool,
) {
    let Ok(program) = path.canonicalize() else { return };
    for path in [path, &program] {
        // An npm package imports its siblings.
        let packages = path.ancestors().filter(|path| path.ends_with("node_modules")).last();
        if let Some(directory) = packages.or(path.parent())
            && policy.is_hidden(&canonicalize_lenient(directory))
            && should_allow_directory(directory)
        {
            allow_program_directory(policy, directory);
        }
    }
    allow_if_present(policy, path);
}

fn allow_program_directory(policy: &mut SandboxPolicy, directory: &Path) {
    let was_hidden = policy.is_hidden(&canonicalize_lenient(directory));
    if !allow_if_present(policy, directory) || !was_hidden {
        return;
    }
    let directory = canonicalize_lenient(directory);
    policy.hidden.extend(list_env_files(&directory));
    let Some(prefix) = directory.parent().filter(|_| directory.ends_with("bin")) else { return };
    if INSTALLATION_MARKERS.iter().any(|name| prefix.join(name).exists()) {
        allow_if_present(policy, prefix);
        // A virtual environment's interpreter is a symlink to another installation.
        allow_symlink_targets(policy, &directory);
    } else if !policy.hidden.iter().any(|path| path == prefix) && !prefix.ends_with(".local") {
        for name in PREFIX_DIRECTORIES {
            allow_if_present(policy, &prefix.join(name));
        }
    }
}

/// Returns false if `path` is missing, or is itself a hidden path such as the home directory.
pub(super) fn allow_if_present(policy: &mut SandboxPolicy, path: &Path) -> bool {
    if !path.is_absolute() || !path.exists() {
        return false;
    }
    let canonical_path = canonicalize_lenient(path);
    if policy.hidden.contains(&canonical_path) {
        return false;
    }
    if canonical_path != path || policy.is_hidden(path) {
        policy.allow_read(path);
    }
    true
}
