//! Runs shipctl's own git commands in a workspace. They are sandboxed, because files in the work
//! tree can make git execute a program.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::git_directory;
use super::index_file::IndexFile;
use crate::executor::confinement::{Confinement, Launcher};
use crate::executor::file_system;
use crate::executor::supervisor_spec::SupervisorSpec;
use crate::git::{GitCommand, WITHOUT_HOOKS};
use crate::ids::CommitId;

/// git blocks indefinitely on a named pipe called `.gitignore`.
const GIT_TIMEOUT: Duration = Duration::from_mins(20);

/// Checkout workers are processes, which cost more than they save below 1,000 files.
const PARALLEL_CHECKOUT_OPTIONS: [&str; 4] =
    ["-c", "checkout.workers=0", "-c", "checkout.thresholdForParallelism=1000"];

/// Exists only while a commit is being created.
const DRAFT_REF: &str = "refs/heads/draft";

pub(crate) struct SandboxedGit {
    pub spec: SupervisorSpec,
    pub work_tree: PathBuf,
    /// shipctl's own git directory. No child can write it.
    pub git_dir: PathBuf,
    launcher: Launcher,
}

impl SandboxedGit {
    pub(crate) fn new(
        spec: &SupervisorSpec,
        confinement: &Confinement,
        git_dir: PathBuf,
    ) -> Result<Self> {
        if !git_dir.join("HEAD").exists() {
            git_directory::create_git_directory(
                &git_dir,
                spec,
                &spec.source.objects_directory(),
                "ref: refs/heads/none",
            )?;
        }
        let launcher = confinement.create_git_launcher(&git_dir)?;
        Ok(Self {
            spec: spec.clone(),
            work_tree: confinement.working_directory.clone(),
            git_dir,
            launcher,
        })
    }

    /// Creates a git command for the work tree and shipctl's own git directory.
    pub(crate) fn create_command<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> GitCommand {
        self.create_base_command()
            .env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", &self.work_tree)
            .args(args)
    }

    /// Creates a sandboxed git command without `GIT_DIR` or `GIT_WORK_TREE`.
    pub(crate) fn create_base_command(&self) -> GitCommand {
        GitCommand::from_command(self.launcher.create_command("git"))
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .args(WITHOUT_HOOKS)
            .args(["-c", "core.excludesFile=/dev/null"])
            .with_timeout(GIT_TIMEOUT)
    }

    /// Returns the commit whose tree the index matches, if that is known.
    pub(crate) fn read_head(&self) -> Option<CommitId> {
        let mut refs = git_directory::read_refs(&self.git_dir);
        refs.remove("HEAD").filter(|_| !refs.contains_key(DRAFT_REF))
    }

    /// Runs `git commit` on top of `parent`. If the process is killed meanwhile, the head is
    /// unknown, which is correct because the index no longer matches `parent`.
    pub(crate) fn run_commit(&self, parent: &CommitId, command: GitCommand) -> Result<()> {
        self.write_if_changed(DRAFT_REF, parent.as_str())?;
        self.write_if_changed("HEAD", format!("ref: {DRAFT_REF}"))?;
        command.run()?;
        self.set_head(git_directory::read_refs(&self.git_dir).get(DRAFT_REF))
    }

    pub(crate) fn set_head(&self, head: Option<&CommitId>) -> Result<()> {
        self.write_if_changed("HEAD", head.map_or("ref: refs/heads/none", CommitId::as_str))?;
        file_system::remove_path(&self.git_dir.join(DRAFT_REF))
    }

    /// Removes the lock files that a killed git process left.
    pub(crate) fn remove_stale_locks(&self) -> Result<()> {
        let lock_path = |name| self.git_dir.join(format!("{name}.lock"));
        ["index", "HEAD", DRAFT_REF]
            .into_iter()
            .try_for_each(|name| file_system::remove_path(&lock_path(name)))
    }

    pub(crate) fn write_excludes(&self, patterns: &str) -> Result<()> {
        self.write_if_changed("info/exclude", patterns)
    }

    /// Resets the tracked files to `commit`. Unchanged files keep their modification times, so
    /// incremental builds stay valid.
    pub(crate) fn check_out(&self, commit: &CommitId) -> Result<()> {
        self.set_head(None)?;
        self.reset_to_tree(commit.as_str())?;
        self.set_head(Some(commit))
    }

    /// Resets the index and the tracked files to the tree of `revision`, without moving `HEAD`.
    pub(crate) fn reset_to_tree(&self, revision: &str) -> Result<()> {
        self.retry_after_repair(|| {
            self.create_command(PARALLEL_CHECKOUT_OPTIONS)
                .args(["read-tree", "-u", "--reset", revision])
                .run()
        })
    }

    pub(crate) fn read_index(&self) -> Result<IndexFile> {
        IndexFile::open(&self.git_dir.join("index"), self.spec.job.commit.as_str().len() / 2)
    }

    /// Lists the modified and untracked paths, excluding ignored ones.
    pub(crate) fn list_changes(&self) -> Result<Vec<PathBuf>> {
        match self.read_index().and_then(|index| index.check_work_tree(&self.work_tree)) {
            Ok(()) => return Ok(Vec::new()),
            Err(reason) => tracing::trace!("listing the changes with git: {reason:#}"),
        }
        let arguments =
            ["ls-files", "-z", "--modified", "--others", "--directory", "--exclude-standard"];
        self.read_paths(self.create_command(arguments))
    }

    /// Resets the work tree to `commit`, except for ignored files.
    pub(crate) fn restore_work_tree(&self, commit: &CommitId) -> Result<()> {
        self.check_out(commit)?;
        self.retry_after_repair(|| self.create_command(["clean", "-ffdq"]).run())
    }

    /// Runs `command` and parses its output as NUL-terminated paths.
    pub(crate) fn read_paths(&self, command: GitCommand) -> Result<Vec<PathBuf>> {
        let listing = command.output_bytes()?;
        let names = listing.split(|&byte| byte == 0).filter(|name| !name.is_empty());
        Ok(names.map(|name| OsStr::from_bytes(name).into()).collect())
    }

    /// If `attempt` fails, restores permissions, rebuilds the index and retries once.
    fn retry_after_repair(&self, attempt: impl Fn() -> Result<()>) -> Result<()> {
        attempt().or_else(|error| {
            tracing::debug!("retrying with restored permissions and a new index: {error:#}");
            file_system::restore_permissions(&self.work_tree);
            file_system::remove_path(&self.git_dir.join("index.lock"))?;
            file_system::remove_path(&self.git_dir.join("index"))?;
            if let Some(head) = self.read_head() {
                self.create_command(["read-tree", head.as_str()]).run()?;
            }
            attempt()
        })
    }

    fn write_if_changed(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        if file_system::read_regular_file(&self.git_dir.join(name)).as_deref()
            == Some(bytes.as_ref())
        {
            return Ok(());
        }
        file_system::write_file(
            &file_system::prepare_destination(&self.git_dir, name.as_ref())?,
            bytes,
        )
    }
}
