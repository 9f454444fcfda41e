//! A child's home directory, and the cache directory that it shares with children of its kind.
//!
//! Children can write both, so the generated entries are verified before every use, and no symlink
//! in them is followed.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::executor::file_system;
use crate::home::get_home_directory;
use crate::logging::LogError;

/// Each is in the cache directory, with a symlink in the home directory.
const CACHE_DIRECTORIES: [&str; 10] = [
    ".bun",
    ".cache",
    ".cargo",
    ".gradle/wrapper",
    ".m2",
    ".npm",
    ".nuget",
    ".rustup",
    ".yarn",
    "go",
];

/// Variables that name a directory in the cache. Build outputs record these paths, so they must not
/// depend on the home directory.
const CACHE_VARIABLES: [(&str, &str); 15] = [
    ("BUN_INSTALL_CACHE_DIR", ".bun/install/cache"),
    ("CARGO_HOME", ".cargo"),
    ("COREPACK_HOME", ".cache/node/corepack"),
    ("GOCACHE", ".cache/go-build"),
    ("GOMODCACHE", "go/pkg/mod"),
    ("GOPATH", "go"),
    ("NUGET_PACKAGES", ".nuget/packages"),
    ("PIP_CACHE_DIR", ".cache/pip"),
    ("PNPM_HOME", "pnpm"),
    ("RUSTUP_HOME", ".rustup"),
    ("UV_PYTHON_INSTALL_DIR", "uv-python"),
    ("XDG_CACHE_HOME", ".cache"),
    ("YARN_GLOBAL_FOLDER", ".yarn/berry"),
    ("npm_config_cache", ".npm"),
    ("pnpm_config_store_dir", "pnpm/store"),
];

const HOME_VARIABLES: [(&str, &str); 4] = [
    ("GRADLE_USER_HOME", ".gradle"),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
];

/// Variables that name the user's caches or start-up files. Their defaults are in the private home.
const REMOVED_VARIABLES: [&str; 17] = [
    "BASH_ENV",
    "CCACHE_DIR",
    "COMPOSER_CACHE_DIR",
    "COMPOSER_HOME",
    "DENO_DIR",
    "DOTNET_CLI_HOME",
    "GOBIN",
    "MISE_CACHE_DIR",
    "MISE_STATE_DIR",
    "NPM_CONFIG_CACHE",
    "POETRY_CACHE_DIR",
    "PRE_COMMIT_HOME",
    "SCCACHE_DIR",
    "UV_CACHE_DIR",
    "YARN_CACHE_FOLDER",
    "ZDOTDIR",
    "npm_config_store_dir",
];

#[derive(Clone)]
pub(crate) struct PrivateHome {
    pub directory: PathBuf,
    pub cache_directory: PathBuf,
    /// The path at which a child sees `cache_directory`.
    pub cache_mount_point: PathBuf,
    /// Gradle processes hand over their cache locks through loopback, which parallel steps do not
    /// share. So no two parallel steps have the same directory.
    pub gradle_cache: PathBuf,
    /// Directories to append to `PATH`.
    pub program_directories: Vec<PathBuf>,
    /// By path relative to the home directory.
    entries: BTreeMap<PathBuf, Entry>,
}

#[derive(Clone)]
enum Entry {
    File(String),
    Symlink(PathBuf),
}

impl PrivateHome {
    pub(crate) fn new(
        directory: PathBuf,
        cache_directory: PathBuf,
        cache_mount_point: PathBuf,
        gradle_cache: PathBuf,
    ) -> Self {
        let mut entries: BTreeMap<_, _> = (CACHE_DIRECTORIES.into_iter())
            .map(|name| (name.into(), Entry::Symlink(cache_mount_point.join(name))))
            .collect();
        entries.insert(PathBuf::from(".gradle/caches"), Entry::Symlink(gradle_cache.clone()));
        let program_directories =
            [".cargo/bin", "go/bin"].map(|name| cache_mount_point.join(name)).into();
        Self {
            directory,
            cache_directory,
            cache_mount_point,
            gradle_cache,
            program_directories,
            entries,
        }
    }

    pub(crate) fn add_file(&mut self, relative_path: impl Into<PathBuf>, content: String) {
        self.entries.insert(relative_path.into(), Entry::File(content));
    }

    pub(crate) fn add_symlink(&mut self, relative_path: impl Into<PathBuf>, target: &Path) {
        self.entries.insert(relative_path.into(), Entry::Symlink(target.to_owned()));
    }

    /// If `path` is in the user's home directory, makes it resolve under `~` in a child too.
    pub(crate) fn link_user_path(&mut self, path: &Path) {
        let user_home = get_home_directory();
        if path == user_home {
            for entry in file_system::list_directory(path) {
                let entry_name = entry.file_name().unwrap_or_default();
                if !CACHE_DIRECTORIES.iter().any(|name| Path::new(name).starts_with(entry_name)) {
                    self.link_user_path(&entry);
                }
            }
        } else if let Some(relative_path) =
            path.strip_prefix(&user_home).ok().and_then(file_system::normalize_relative_path)
            && path.exists()
        {
            self.add_symlink(relative_path, path);
        }
    }

    /// Lists the variables that direct tools to these directories. `None` removes a variable.
    pub(crate) fn list_variables(
        &self,
        env: &BTreeMap<OsString, OsString>,
    ) -> Vec<(&'static str, Option<OsString>)> {
        let mut search_path = env.get(OsStr::new("PATH")).cloned();
        for directory in self.program_directories.iter().chain([&self.directory.join(".local/bin")])
        {
            if let Some(search_path) = &mut search_path {
                search_path.extend([OsStr::new(":"), directory.as_os_str()]);
            }
        }
        let mut variables =
            vec![("HOME", Some(self.directory.clone().into())), ("PATH", search_path)];
        variables.extend(REMOVED_VARIABLES.map(|name| (name, None)));
        variables.extend(
            HOME_VARIABLES.map(|(name, path)| (name, Some(self.directory.join(path).into()))),
        );
        variables.extend(
            CACHE_VARIABLES
                .map(|(name, path)| (name, Some(self.cache_mount_point.join(path).into()))),
        );
        variables
    }

    /// Creates both directories and their entries.
    pub(crate) fn write_entries(&self) -> Result<()> {
        let is_cached = |path: &Path| {
            CACHE_DIRECTORIES.iter().any(|name| path.starts_with(name) && path != Path::new(name))
        };
        let (cache_entries, home_entries): (Vec<_>, Vec<_>) =
            self.entries.iter().partition(|(path, _)| is_cached(path));
        file_system::create_directory(&self.directory)?;
        file_system::create_directory(&self.gradle_cache)?;
        synchronize_entries(&self.directory, &home_entries)?;

        // Parallel steps share the cache directory.
        file_system::create_directory(&self.cache_directory)?;
        let lock = file_system::open_for_append(&self.cache_directory.with_extension("lock"))?;
        lock.lock().context("cannot lock the cache directory")?;
        for name in CACHE_DIRECTORIES {
            if !file_system::is_real_directory(&self.cache_directory.join(name)) {
                let path = file_system::prepare_destination(&self.cache_directory, name.as_ref())?;
                file_system::create_directory(&path)?;
            }
        }
        synchronize_entries(&self.cache_directory, &cache_entries)
    }
}

/// Writes the `entries` that differ, and removes those of the previous call that are now absent.
fn synchronize_entries(root: &Path, entries: &[(&PathBuf, &Entry)]) -> Result<()> {
    // An entry beneath a symlink would be in the user's directory.
    let mut entries = entries.to_vec();
    entries.dedup_by(|(path, _), (ancestor, _)| path.starts_with(ancestor));

    let manifest_path = root.with_extension("entries");
    let previous_manifest = String::from_utf8(file_system::read_or_empty(&manifest_path))?;
    let names: Vec<_> = entries.iter().filter_map(|(path, _)| path.to_str()).collect();
    let manifest = names.join("\0");
    if manifest != previous_manifest {
        for name in previous_manifest.split_terminator('\0').filter(|name| !names.contains(name)) {
            file_system::prepare_destination(root, Path::new(name))?;
        }
        file_system::write_file(&manifest_path, manifest)?;
    }
    for (relative_path, entry) in entries {
        let path = root.join(relative_path);
        let is_current = match entry {
            Entry::File(content) => {
                file_system::read_regular_file(&path).as_deref() == Some(content.as_bytes())
            }
            Entry::Symlink(target) => path.read_link().is_ok_and(|current| current == *target),
        };
        if !is_current {
            let path = file_system::prepare_destination(root, relative_path)?;
            // A missing entry affects only the tool that needs it, which reports the error.
            match entry {
                Entry::File(content) => fs::File::create_new(&path)
                    .and_then(|mut file| std::io::Write::write_all(&mut file, content.as_bytes())),
                Entry::Symlink(target) => symlink(target, &path),
            }
            .ok_or_log(format_args!("create {}", path.display()));
        }
    }
    Ok(())
}
