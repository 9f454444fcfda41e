//! Determines whether a value was written in this clone, or is foreign: it arrived from elsewhere.
//!
//! A value is local if the working tree or a commit created here has it, and no predecessor of that
//! version has it. So editing, amending or merging a file does not make the user the author of the
//! values that it already had. Commit authors are ignored, because anyone can set them.

use std::path::Path;

use anyhow::Result;

use super::setting::{PrivilegedSetting, list_config_settings};
use crate::config::load::CONFIG_FILE_NAME;
use crate::config::model::Config;
use crate::git::Git;
use crate::ids::CommitId;
use crate::logging::LogError;

/// The commits whose content git puts in the working tree, including during a conflict.
const WORKING_TREE_SOURCES: [&str; 4] = ["HEAD", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD"];

/// A change to one file by a commit that was created in this clone.
struct LocalChange {
    content: Vec<u8>,
    /// The content in each predecessor of the commit that has the file.
    previous_contents: Vec<Vec<u8>>,
}

/// The settings in one version of the config file.
enum ConfigVersion {
    Valid(Vec<PrivilegedSetting>),
    /// Correcting a syntax error must not make the user the author of the file's values, so an
    /// invalid version is assumed to have had all of them.
    Invalid,
}

/// Returns those of `settings`, which are in the checkout's config file, that are foreign.
pub(super) fn filter_foreign_settings(
    git: &Git,
    mut settings: Vec<PrivilegedSetting>,
) -> Result<Vec<PrivilegedSetting>> {
    if settings.is_empty() {
        return Ok(settings);
    }
    let mut sources = Vec::new();
    for revision in WORKING_TREE_SOURCES {
        sources.extend(git.find_commit(revision)?.map(|commit| commit.id));
    }
    // git tracks the file under another path if it is a symlink, or if the file system ignores case.
    let config_path = git.root().join(CONFIG_FILE_NAME);
    let Some(real_path) = config_path.canonicalize().ok_or_log("resolve the config file") else {
        return Ok(settings);
    };
    if real_path != config_path && is_foreign_symlink(git, &sources, &config_path)? {
        return Ok(settings);
    }
    // The user linked to a file outside the checkout.
    let Ok(path) = real_path.strip_prefix(git.root()) else { return Ok(Vec::new()) };
    let Some(path) = path.to_str() else { return Ok(settings) };

    let mut committed_versions = Vec::new();
    for source in &sources {
        let Some(blob) = git.read_blob(source, path)? else { continue };
        let version = ConfigVersion::parse(git, &blob);
        if !settings.iter().all(|setting| version.may_contain(setting)) {
            // Attributes such as `ident` make a checked-out file differ from its blob with no edit.
            let command = git.command(["cat-file", "--filters", &format!("{source}:{path}")]);
            committed_versions.push(ConfigVersion::parse(git, &command.output_bytes()?));
        }
        committed_versions.push(version);
    }
    settings
        .retain(|setting| committed_versions.iter().any(|version| version.may_contain(setting)));
    if settings.is_empty() {
        return Ok(settings);
    }
    for change in iterate_local_changes(git, path)? {
        let ConfigVersion::Valid(mut added) = ConfigVersion::parse(git, &change.content) else {
            continue;
        };
        for previous in change.previous_contents.iter().map(|blob| ConfigVersion::parse(git, blob))
        {
            added.retain(|setting| !previous.may_contain(setting));
        }
        settings.retain(|setting| !added.contains(setting));
        if settings.is_empty() {
            break;
        }
    }
    Ok(settings)
}

/// Whether a commit that was created in this clone changed `path` to `content`.
pub(super) fn is_local_file_version(git: &Git, path: &str, content: &[u8]) -> Result<bool> {
    Ok(iterate_local_changes(git, path)?.any(|change| change.content == content))
}

/// Whether the config file is a symlink that the user did not create. Its target could be a file
/// whose origin git does not record here, such as one in a submodule.
fn is_foreign_symlink(git: &Git, sources: &[CommitId], config_path: &Path) -> Result<bool> {
    let Ok(target) = config_path.read_link() else { return Ok(false) };
    let target = target.as_os_str().as_encoded_bytes();
    for source in sources {
        // The link's name can differ in case too.
        for entry in git.list_tree(source, "")? {
            if entry.name.to_uppercase() == CONFIG_FILE_NAME.to_uppercase()
                && git.read_blob(source, &entry.name)?.as_deref() == Some(target)
            {
                return Ok(!is_local_file_version(git, &entry.name, target)?);
            }
        }
    }
    Ok(false)
}

fn iterate_local_changes(git: &Git, path: &str) -> Result<impl Iterator<Item = LocalChange>> {
    Ok(git.list_local_commits()?.into_iter().filter_map(move |commit| {
        read_change(git, path, &commit.id, commit.previous_head)
            .ok_or_log("read a commit from the reflog")
            .flatten()
    }))
}

/// Returns `None` unless `commit` has a version of `path` that none of its predecessors has.
fn read_change(
    git: &Git,
    path: &str,
    commit: &CommitId,
    previous_head: Option<CommitId>,
) -> Result<Option<LocalChange>> {
    let mut previous_contents = Vec::new();
    for predecessor in git.read_commit(commit)?.parents.into_iter().chain(previous_head) {
        // A missing commit is an error, because it would otherwise appear to lack the file.
        git.read_commit(&predecessor)?;
        if git.find_first_changed_path([commit, &predecessor], &[path])?.is_none() {
            return Ok(None);
        }
        previous_contents.extend(git.read_blob(&predecessor, path)?);
    }
    Ok(git.read_blob(commit, path)?.map(|content| LocalChange { content, previous_contents }))
}

impl ConfigVersion {
    fn parse(git: &Git, content: &[u8]) -> Self {
        let config = str::from_utf8(content).map_err(Into::into).and_then(Config::parse);
        let settings = config.and_then(|config| list_config_settings(&config, git.root()));
        settings.ok_or_log("parse a committed config file").map_or(Self::Invalid, Self::Valid)
    }

    fn may_contain(&self, setting: &PrivilegedSetting) -> bool {
        match self {
            Self::Valid(settings) => settings.contains(setting),
            Self::Invalid => true,
        }
    }
}
