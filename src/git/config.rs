//! Reads the git configuration that applies to the repository.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::pool::initialize_libgit2;
use super::repository::Git;

/// One line of `git config --list --show-origin`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitConfigEntry {
    /// The section and variable names are in lower case.
    pub key: String,
    /// A key without `=` has the value `true`.
    pub value: String,
    /// The absolute path of the file that sets it, or `None` if the environment does.
    pub file: Option<PathBuf>,
}

impl Git {
    /// Returns every entry, in order of increasing precedence.
    pub fn read_config(&self) -> Result<Vec<GitConfigEntry>> {
        self.read_config_in_process().or_else(|error| {
            tracing::debug!("reading the configuration with git: {error:#}");
            self.read_config_with_git()
        })
    }

    /// Reads `commit.gpgSign`, which `git commit-tree` ignores.
    pub fn is_signing_enabled(&self) -> Result<bool> {
        let entry = self.read_config()?.into_iter().rfind(|entry| entry.key == "commit.gpgsign");
        let Some(GitConfigEntry { value, .. }) = entry else { return Ok(false) };
        git2::Config::parse_bool(&value)
            .with_context(|| format!("git's commit.gpgSign is `{value}`, which is not a boolean"))
    }

    /// Fails if the configuration uses a feature that libgit2 lacks or evaluates differently.
    fn read_config_in_process(&self) -> Result<Vec<GitConfigEntry>> {
        initialize_libgit2();
        for variable in ["GIT_CONFIG", "GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"] {
            ensure!(env::var_os(variable).is_none(), "{variable} is set");
        }
        let mut entries = Vec::new();
        for file in self.list_config_files()?.into_iter().filter(|file| file.is_file()) {
            let config = git2::Config::open(&file)?;
            let mut file_entries = config.entries(None)?;
            while let Some(entry) = file_entries.next().transpose()? {
                let key = String::from_utf8_lossy(entry.name_bytes()).into_owned();
                let adds_files = key.starts_with("include") || key == "extensions.worktreeconfig";
                ensure!(!adds_files, "{} adds other files", file.display());
                let value = if entry.has_value() { entry.value_bytes() } else { b"true" };
                let value = String::from_utf8_lossy(value).into_owned();
                entries.push(GitConfigEntry { key, value, file: Some(file.clone()) });
            }
        }
        Ok(entries)
    }

    /// Lists the system, global and local files, in that order.
    fn list_config_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        let skips_system = env::var_os("GIT_CONFIG_NOSYSTEM").map(git2::Config::parse_bool);
        if skips_system.transpose()? != Some(true) {
            files.push(find_system_config_file()?);
        }
        if let Some(file) = env::var_os("GIT_CONFIG_GLOBAL") {
            files.push(file.into());
        } else {
            let home = PathBuf::from(env::var_os("HOME").context("HOME is not set")?);
            let xdg_home = env::var_os("XDG_CONFIG_HOME").filter(|path| !path.is_empty());
            files.push(xdg_home.map_or(home.join(".config"), PathBuf::from).join("git/config"));
            files.push(home.join(".gitconfig"));
        }
        files.push(self.common_dir().join("config"));
        Ok(files.into_iter().map(|file| self.root().join(file)).collect())
    }

    pub(super) fn read_config_with_git(&self) -> Result<Vec<GitConfigEntry>> {
        let stdout = self.command(["config", "--list", "--show-origin", "-z"]).output_text()?;
        let (mut fields, mut entries) = (stdout.split('\0'), Vec::new());
        while let Some((origin, entry)) = fields.next().zip(fields.next()) {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            let file = origin.strip_prefix("file:").map(|file| self.root().join(file));
            entries.push(GitConfigEntry { key: key.to_owned(), value: value.to_owned(), file });
        }
        Ok(entries)
    }
}

/// The default path is compiled into git, and is known only for a Linux distribution's own package.
fn find_system_config_file() -> Result<PathBuf> {
    if let Some(file) = env::var_os("GIT_CONFIG_SYSTEM") {
        return Ok(file.into());
    }
    let program = which::which("git")?.canonicalize()?;
    let is_distribution_package = cfg!(target_os = "linux") && program == Path::new("/usr/bin/git");
    ensure!(is_distribution_package, "the system file of {} is unknown", program.display());
    Ok("/etc/gitconfig".into())
}
