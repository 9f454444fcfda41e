//! The wire protocol between the runner and `shipctl serve`.
//!
//! The server first sends a greeting. Each later message is one line of JSON followed by the bytes
//! of its attachment. Responses may arrive in any order, so one connection serves many children.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, Read, Seek, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::SandboxConfig;
use crate::executor::job::ChildJob;
use crate::executor::repository_settings::RepositorySettings;
use crate::executor::step_directory::InboxMessage;
use crate::ids::{CommitId, StepKey, UnitRef};
use crate::model::ChildResult;

/// The prefix of the greeting line, which ends with the server's version.
pub(crate) const GREETING: &str = "shipctl serving, version ";
/// Both ends must have the same value. Increment the protocol number when a message changes.
pub(crate) const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (protocol 2)");
const MAX_LINE_BYTES: u64 = 64_000_000;

#[derive(Serialize, Deserialize)]
pub(crate) struct RemoteRequest {
    pub scope: RequestScope,
    pub body: RequestBody,
}

/// The repository and ledger that a request applies to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RequestScope {
    /// Unique per clone, so that two users can share an account on a host.
    pub repository_id: String,
    pub ledger_id: String,
}

/// Every request is idempotent.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RequestBody {
    /// Returns a description of the host's sandbox.
    CheckSandbox(SandboxConfig),
    /// Creates the mirror if it is missing, and returns its newest commits.
    ListHeads {
        sha256: bool,
    },
    /// Imports the attached pack into the mirror.
    ImportPack(PackManifest),
    /// Returns those of the LFS object ids that the mirror lacks.
    FindMissingLfs(Vec<String>),
    PutLfsObject(String),
    GetLfsObject(String),
    /// Stores the attachment as a checkout file of the step.
    PutCheckoutFile {
        key: StepKey,
        path: PathBuf,
        kind: FileKind,
    },
    /// Returns a file in the step's directory as an attachment.
    GetStepFile {
        key: StepKey,
        name: String,
    },
    StartChild(Box<StartRequest>),
    /// Appends the `messages` that the step's inbox does not contain yet.
    SendMessages {
        key: StepKey,
        messages: Vec<InboxMessage>,
    },
    /// Returns [`PollLogResponse`], with new log lines attached, when the log grows or after
    /// `timeout_seconds`.
    PollLog {
        key: StepKey,
        offset: u64,
        timeout_seconds: u16,
    },
    /// Returns a commit of the workspace's current files and its pack, unless they equal those of
    /// `previous`.
    CreateCheckpoint {
        key: StepKey,
        previous: Option<CommitId>,
    },
    /// Returns [`CollectResponse`] and its pack, or `None` for an unknown step.
    CollectResult(StepKey),
    /// Deletes the directory of a collected step.
    DeleteStep(StepKey),
    /// Returns true if the unit's workspace no longer exists.
    ReleaseWorkspace(UnitRef),
    /// Returns the units that have a workspace on the host.
    ListUnits,
    /// Returns a cleanup report.
    CleanMirror {
        retained_units: Vec<UnitRef>,
    },
}

impl RequestBody {
    /// The only part of a request that is logged, because its fields may contain secrets.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::CheckSandbox(_) => "check_sandbox",
            Self::ListHeads { .. } => "list_heads",
            Self::ImportPack(_) => "import_pack",
            Self::FindMissingLfs(_) => "find_missing_lfs",
            Self::PutLfsObject(_) => "put_lfs_object",
            Self::GetLfsObject(_) => "get_lfs_object",
            Self::PutCheckoutFile { .. } => "put_checkout_file",
            Self::GetStepFile { .. } => "get_step_file",
            Self::StartChild(_) => "start_child",
            Self::SendMessages { .. } => "send_messages",
            Self::PollLog { .. } => "poll_log",
            Self::CreateCheckpoint { .. } => "create_checkpoint",
            Self::CollectResult(_) => "collect_result",
            Self::DeleteStep(_) => "delete_step",
            Self::ReleaseWorkspace(_) => "release_workspace",
            Self::ListUnits => "list_units",
            Self::CleanMirror { .. } => "clean_mirror",
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PackManifest {
    pub commits: Vec<CommitId>,
    /// Commits whose parents are not sent.
    pub shallow_commits: Vec<CommitId>,
    /// The id of each tag, by its full name.
    pub tags: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FileKind {
    Regular { mode: u32 },
    Symlink(PathBuf),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StartRequest {
    pub job: ChildJob,
    pub settings: RepositorySettings,
    /// The runner-side paths of the uploaded hook directories, as they appear in gate commands.
    pub hook_directories: Vec<String>,
    /// Added to the supervisor's environment, and never written to disk.
    pub env: Vec<(String, String)>,
    pub messages: Vec<InboxMessage>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PollLogResponse {
    /// True if the supervisor has exited and the attachment ends the log.
    pub has_exited: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CollectResponse {
    pub result: ChildResult,
    /// Commits that the child left outside its branch.
    pub side_commits: Vec<CommitId>,
}

/// The response body, or an error message with its hint.
pub(crate) type RemoteResponse = Result<serde_json::Value, String>;

pub(crate) struct Envelope<T> {
    pub id: u64,
    pub body: T,
    pub attachment: Option<File>,
}

#[derive(Serialize, Deserialize)]
struct MessageHeader<T> {
    id: u64,
    body: T,
    attachment_size: Option<u64>,
}

impl<T> Envelope<T> {
    pub(crate) fn write_to(self, writer: &mut dyn Write) -> Result<()>
    where
        T: Serialize,
    {
        let attachment_size = self
            .attachment
            .as_ref()
            .map(File::metadata)
            .transpose()?
            .map(|metadata| metadata.len());
        let mut line =
            serde_json::to_vec(&MessageHeader { id: self.id, body: self.body, attachment_size })?;
        line.push(b'\n');
        writer.write_all(&line)?;
        if let Some((mut file, attachment_size)) = self.attachment.zip(attachment_size) {
            file.rewind()?;
            ensure!(
                io::copy(&mut file.take(attachment_size), writer)? == attachment_size,
                "an attachment was truncated while it was being sent"
            );
        }
        Ok(writer.flush()?)
    }

    /// Reads one message. The attachment is written to a temporary file, which bounds memory use.
    pub(crate) fn read_from(reader: &mut dyn BufRead) -> Result<Self>
    where
        T: DeserializeOwned,
    {
        let mut line = Vec::new();
        (&mut *reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        ensure!(line.ends_with(b"\n"), "the connection was closed");
        let MessageHeader { id, body, attachment_size } = serde_json::from_slice(&line)
            .context("cannot parse a message: the peer may be a different build of shipctl")?;
        let read_attachment = |attachment_size| {
            let mut file = tempfile::tempfile()?;
            ensure!(
                io::copy(&mut reader.take(attachment_size), &mut file)? == attachment_size,
                "the connection was closed"
            );
            file.rewind()?;
            Ok(file)
        };
        Ok(Self { id, body, attachment: attachment_size.map(read_attachment).transpose()? })
    }
}
