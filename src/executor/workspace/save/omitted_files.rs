//! Keeps the changes that cannot be part of a child's head in a separate commit, and lists them.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::saver::WorkSaver;
use super::unstaged_files::{UnstagedFile, find_unstaged_files, is_build_output};
use crate::executor::file_system;
use crate::executor::workspace::submodules::{self, SubmodulePatch};
use crate::ids::CommitId;
use crate::logging::LogError;
use crate::model::{OmissionReason, OmittedFile};
use crate::text::truncate_to_line;

/// In shipctl's git directory: the paths that the last save reported. Each is reported again for as
/// long as it exists and is not staged.
const REPORTED_PATHS_FILE: &str = "omitted.json";
/// A directory with more files than this is reported as one entry.
const MAX_LISTED_FILES: usize = 5;
/// A directory of build output with more files than this is not committed.
const MAX_OUTPUT_FILES: usize = 20;
const MAX_SOURCE_FILES: usize = 2_000;
/// The limit for one file or one directory.
const MAX_KEPT_BYTES: u64 = 20_000_000;

/// The changes that one save omits.
#[derive(Default)]
struct Omissions {
    /// The entries to report, each with whether the commit contains it.
    entries: Vec<(String, OmissionReason, bool)>,
    reported_paths: Vec<String>,
    output_names: Vec<String>,
    kept_paths: Vec<PathBuf>,
}

impl WorkSaver<'_> {
    /// The index must match the saved head. Build output is only noted in the log.
    pub(super) fn save_omitted_files(
        &self,
        add_note: &mut dyn FnMut(String),
    ) -> Result<Vec<OmittedFile>> {
        let mut omissions = self.find_omissions()?;
        let patches = submodules::collect_patches(self.git)?;
        omissions.entries.extend(
            (patches.iter())
                .map(|patch| (patch.path.display().to_string(), OmissionReason::Submodule, true)),
        );
        let mut commit = None;
        if !omissions.kept_paths.is_empty() || !patches.is_empty() {
            // The name matches that of a side ref, so a remote executor downloads it.
            let ref_name = format!("{}-aside-omitted", self.pending_save.ref_name);
            match self.commit_omissions(&omissions.kept_paths, &patches, &ref_name) {
                Ok(id) => {
                    add_note(format!("changes that cannot land are kept in commit {id}"));
                    commit = Some(id);
                }
                Err(error) => add_note(format!("cannot keep the ignored files: {error:#}")),
            }
        }
        if !omissions.output_names.is_empty() {
            let names = truncate_to_line(&omissions.output_names.join(", "), 1_000);
            add_note(format!("ignored build output does not land: {names}"));
        }
        let files = omissions.entries.into_iter().map(|(path, reason, is_kept)| OmittedFile {
            path,
            reason,
            commit: commit.clone().filter(|_| is_kept),
        });
        Ok(files.collect())
    }

    fn find_omissions(&self) -> Result<Omissions> {
        let mut omissions = Omissions::default();
        let Some(start_time) = self.pending_save.start_time else { return Ok(omissions) };
        let list_path = self.git.git_dir.join(REPORTED_PATHS_FILE);
        let earlier_paths: HashSet<PathBuf> = (file_system::read_json(&list_path))
            .ok_or_log("read the reported paths")
            .flatten()
            .unwrap_or_default();
        let is_copied = |file: &UnstagedFile| {
            file.path.ancestors().any(|path| self.untracked_files.copied.contains_key(path))
        };
        for (group, files) in find_unstaged_files(self.git, start_time, &earlier_paths)? {
            let (copied_files, files): (Vec<_>, Vec<_>) = files.into_iter().partition(is_copied);
            let (output_files, source_files): (Vec<_>, Vec<_>) = files
                .into_iter()
                .partition(|file| is_build_output(&self.git.work_tree, &file.path));
            omissions.report_files(&group, &copied_files, OmissionReason::Copied, false);
            let is_kept = omissions.keep_files(&source_files, MAX_SOURCE_FILES);
            omissions.report_files(&group, &source_files, OmissionReason::Ignored, is_kept);
            omissions.keep_files(&output_files, MAX_OUTPUT_FILES);
            omissions.output_names.extend(format_names(&group, &output_files));
        }
        if !earlier_paths.is_empty() || !omissions.reported_paths.is_empty() {
            file_system::write_json(&list_path, &omissions.reported_paths)?;
        }
        Ok(omissions)
    }

    /// Creates a root commit with `paths`, and with `<submodule>.patch` for each of `patches`.
    fn commit_omissions(
        &self,
        paths: &[PathBuf],
        patches: &[SubmodulePatch],
        ref_name: &str,
    ) -> Result<CommitId> {
        let index = self.git.git_dir.join("omitted-index");
        file_system::remove_path(&index)?;
        file_system::remove_path(&index.with_extension("lock"))?;
        let create_command =
            |args: &[&str]| self.create_command(args.iter().copied()).env("GIT_INDEX_FILE", &index);
        let names = paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]);
        create_command(&["update-index", "--add", "-z", "--stdin"])
            .stdin(names.collect::<Vec<_>>().concat())
            .run()?;
        for SubmodulePatch { path, content } in patches {
            let hash_command = create_command(&["hash-object", "-w", "--stdin"]);
            let blob = hash_command.stdin(content.clone()).output_text()?;
            let entry = format!("100644,{blob},{}.patch", path.display());
            create_command(&["update-index", "--add", "--cacheinfo", &entry]).run()?;
        }
        let tree = create_command(&["write-tree"]).output_text()?;
        let message = format!("Keep the changes of {} that cannot land", self.git.spec.job.key);
        let commit =
            CommitId::new(create_command(&["commit-tree", &tree, "-m", &message]).output_text()?);
        self.export_to_ref(&commit, ref_name)?;
        Ok(commit)
    }
}

impl Omissions {
    /// Selects `files` for the commit. Returns false if they exceed `max_count` or `MAX_KEPT_BYTES`.
    fn keep_files(&mut self, files: &[UnstagedFile], max_count: usize) -> bool {
        let is_within_limits = files.len() <= max_count
            && files.iter().map(|file| file.size).sum::<u64>() <= MAX_KEPT_BYTES;
        if is_within_limits {
            self.kept_paths.extend(files.iter().map(|file| file.path.clone()));
        }
        is_within_limits
    }

    fn report_files(
        &mut self,
        group: &Path,
        files: &[UnstagedFile],
        reason: OmissionReason,
        is_kept: bool,
    ) {
        self.entries
            .extend(format_names(group, files).into_iter().map(|name| (name, reason, is_kept)));
        let paths = files.iter().take(MAX_SOURCE_FILES).map(|file| file.path.display().to_string());
        self.reported_paths.extend(paths);
    }
}

fn format_names(group: &Path, files: &[UnstagedFile]) -> Vec<String> {
    if files.len() > MAX_LISTED_FILES {
        return vec![format!("{}/", group.display())];
    }
    let mut names: Vec<_> = files.iter().map(|file| file.path.display().to_string()).collect();
    names.sort();
    names
}
