//! Adds the hosts that a baseline's set-up contacted to the allow-list of later children.
//!
//! The hosts accumulate in a file, because a set-up whose caches are warm contacts fewer of them.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::config::NetworkMode;
use crate::executor::file_system::format_io_error;
use crate::executor::job::{ChildJob, Executor, LogLine, StopMode};
use crate::executor::source_repository::SourceRepository;
use crate::ids::{StepKey, UnitRef};
use crate::model::ChildResult;

/// Wraps an executor on the runner's machine, so that the hosts apply to every remote host too.
pub(crate) struct AllowlistExecutor {
    inner: Arc<dyn Executor>,
    /// One host per line.
    hosts_path: PathBuf,
}

impl AllowlistExecutor {
    pub(crate) fn new(inner: Arc<dyn Executor>, source: &SourceRepository) -> Self {
        Self { inner, hosts_path: source.git_dir.join("shipctl/setup-hosts") }
    }

    fn read_hosts(&self) -> Result<BTreeSet<String>> {
        let text = match fs::read_to_string(&self.hosts_path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            result => result.with_context(|| format_io_error("read", &self.hosts_path))?,
        };
        Ok(text.split_whitespace().map(Into::into).collect())
    }

    fn append_hosts(&self, hosts: &BTreeSet<String>) -> Result<()> {
        let lines: String =
            hosts.difference(&self.read_hosts()?).flat_map(|host| [host.as_str(), "\n"]).collect();
        let file = OpenOptions::new().create(true).append(true).open(&self.hosts_path);
        file.and_then(|mut file| file.write_all(lines.as_bytes()))
            .with_context(|| format_io_error("write", &self.hosts_path))
    }
}

impl Executor for AllowlistExecutor {
    fn start_child(&self, job: &ChildJob) -> Result<String> {
        if job.sandbox.network != NetworkMode::Allowlist {
            return self.inner.start_child(job);
        }
        let mut job = job.clone();
        job.sandbox.hosts.extend(self.read_hosts()?);
        self.inner.start_child(&job)
    }

    fn collect_result(&self, key: &StepKey) -> Result<ChildResult> {
        let result = self.inner.collect_result(key)?;
        if !result.network.setup_hosts.is_empty() {
            self.append_hosts(&result.network.setup_hosts)?;
        }
        Ok(result)
    }

    fn follow_log(
        &self,
        key: &StepKey,
        offset: u64,
        on_line: &mut dyn FnMut(LogLine),
    ) -> Result<()> {
        self.inner.follow_log(key, offset, on_line)
    }

    fn send_reply(&self, key: &StepKey, reply_number: u32, text: &str) -> Result<()> {
        self.inner.send_reply(key, reply_number, text)
    }

    fn stop_child(&self, key: &StepKey, mode: StopMode) -> Result<()> {
        self.inner.stop_child(key, mode)
    }

    fn release_workspace(&self, unit: &UnitRef) -> Result<bool> {
        self.inner.release_workspace(unit)
    }

    fn release_workspaces(&self, should_keep: &dyn Fn(&UnitRef) -> bool) -> Result<()> {
        self.inner.release_workspaces(should_keep)
    }
}
