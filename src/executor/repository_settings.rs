//! Reads the git settings of the source repository that apply to its workspaces.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::file_system;
use super::source_repository::SourceRepository;
use crate::git::GitCommand;
use crate::home::resolve_user_directory;
use crate::logging::LogError;
use crate::process::join_scoped;

/// The git settings of the source repository that a workspace needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RepositorySettings {
    /// Config entries that control the conversion between files and objects, and sign-off.
    #[serde(alias = "settings")]
    pub git_config: Vec<(String, String)>,
    /// The user's global and per-repository ignore patterns.
    #[serde(alias = "ignored")]
    pub ignore_patterns: String,
    /// In a partial clone, the remote that has the missing objects.
    #[serde(alias = "promisor")]
    pub promisor_remote: Option<String>,
    /// Config files that contain a credential, and the credential stores that they name.
    pub secret_files: Vec<PathBuf>,
    /// The object directory of each checked-out submodule, by submodule path.
    #[serde(alias = "submodules")]
    pub submodule_objects: BTreeMap<PathBuf, PathBuf>,
    /// True if one of `WRITE_SETTINGS` is set, so that only the git program may write objects.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub requires_git_program: bool,
}

/// These change how objects or refs must be written, in ways that libgit2 may not follow.
const WRITE_SETTINGS: [&str; 3] = ["core.sharedrepository", "core.fsync", "extensions.refstorage"];

/// These keys describe the file system, so each host uses its own values.
pub(crate) const FILE_SYSTEM_SETTINGS: [&str; 4] =
    ["core.filemode", "core.symlinks", "core.ignorecase", "core.precomposeunicode"];

const CONTENT_SETTINGS: [&str; 6] = [
    "core.autocrlf",
    "core.eol",
    "filter.lfs.clean",
    "filter.lfs.smudge",
    "filter.lfs.process",
    "filter.lfs.required",
];

/// Reads the git settings, and writes the current tags to [`SourceRepository::tags_file`].
pub(crate) fn read_settings(source: &SourceRepository) -> Result<RepositorySettings> {
    let format = "--format=%(objectname) %(refname)";
    let (tags, listing) = join_scoped(
        || source.build_git_command(["for-each-ref", format, "refs/tags"]).output_bytes(),
        || source.build_git_command(["config", "--list", "--show-origin", "-z"]).output_text(),
    );
    file_system::write_atomically(&source.tags_file(), &tags?)?;

    let listing = listing?;
    let mut settings = RepositorySettings::default();
    let mut ignore_file = resolve_user_directory("XDG_CONFIG_HOME", ".config").join("git/ignore");
    let mut fields = listing.split('\0');
    while let Some((config_origin, entry)) = fields.next().zip(fields.next()) {
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        let promisor_name =
            key.strip_prefix("remote.").and_then(|suffix| suffix.strip_suffix(".promisor"));
        if FILE_SYSTEM_SETTINGS.contains(&key)
            || CONTENT_SETTINGS.contains(&key)
            || key == "format.signoff"
        {
            settings.git_config.push((key.into(), value.into()));
        } else if WRITE_SETTINGS.contains(&key) {
            settings.requires_git_program = true;
        } else if key == "core.excludesfile" {
            ignore_file = source.resolve_path(Path::new(value));
        } else if key == "extensions.partialclone" {
            settings.promisor_remote = Some(value.into());
        } else if let Some(remote) = promisor_name.filter(|_| value == "true") {
            settings.promisor_remote = Some(remote.into());
        }
        if let Some(file) =
            config_origin.strip_prefix("file:").filter(|_| is_credential(key, value))
        {
            settings.secret_files.push(source.resolve_path(Path::new(file)));
        }
        let credential_store =
            value.split_once("--file").filter(|_| key.starts_with("credential."));
        let credential_store =
            credential_store.and_then(|(_, rest)| shlex::split(rest.trim_start_matches('=')));
        let credential_store = credential_store.unwrap_or_default().into_iter().next();
        settings
            .secret_files
            .extend(credential_store.map(|file| source.resolve_path(Path::new(&file))));
    }
    for file in [ignore_file, source.git_dir.join("info/exclude")] {
        settings.ignore_patterns += &String::from_utf8_lossy(&file_system::read_or_empty(&file));
        settings.ignore_patterns.push('\n');
    }
    if source.checkout.as_ref().is_some_and(|checkout| checkout.join(".gitmodules").exists()) {
        settings.submodule_objects = find_submodule_objects(source);
    }
    Ok(settings)
}

/// Returns no submodules if git cannot process `.gitmodules`, as git does for the user.
fn find_submodule_objects(source: &SourceRepository) -> BTreeMap<PathBuf, PathBuf> {
    let script = r#"printf '%s\0' "$displaypath" "$(git rev-parse --absolute-git-dir)""#;
    let command = GitCommand::new(&source.resolve_path(Path::new(""))).args([
        "submodule",
        "--quiet",
        "foreach",
        "--recursive",
        script,
    ]);
    let listing = command.output_text().ok_or_log("list the submodules").unwrap_or_default();
    let fields: Vec<_> = listing.split('\0').map(Path::new).collect();
    fields.as_chunks::<2>().0.iter().map(|pair| (pair[0].into(), pair[1].join("objects"))).collect()
}

fn is_credential(key: &str, value: &str) -> bool {
    let last_component = key.rsplit('.').next().unwrap_or(key);
    let has_url_credential =
        |text: &str| text.contains("http") && crate::secrets::find_url_credential(text).is_some();
    last_component == "extraheader"
        || last_component == "smtppass"
        || crate::secrets::is_secret_name(last_component)
        || has_url_credential(key)
        || has_url_credential(value)
        || value.contains("password=")
}
