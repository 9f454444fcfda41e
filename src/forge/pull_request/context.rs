//! The client, the remote and the cached state that all pull-request operations share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::pre_push::PrePushHook;
use super::remote_branches::RemoteBranches;
use super::ttl_cache::TtlCache;
use crate::error::error_with_hint;
use crate::forge::client::{
    BranchRules, ClientResult, CommitCheck, ForgeClient, ForgeConnection, ForgeRepository,
    ForgeSettings, PullRequestDetails, RequestCounts,
};
use crate::git::Git;
use crate::ids::{BranchName, CommitId};

pub(crate) struct ForgeContext {
    pub client: Box<dyn ForgeClient>,
    pub git: Git,
    pub settings: ForgeSettings,
    pub pre_push_hook: Option<PrePushHook>,
    pub branches: Arc<RemoteBranches>,
    pub cache: Arc<ForgeCache>,
}

/// In-memory state that all units share. Losing it only repeats requests and restarts timeouts.
pub(crate) struct ForgeCache {
    pub repository: TtlCache<(), ForgeRepository>,
    pub branch_rules: TtlCache<BranchName, BranchRules>,
    /// `None` if the token may not read its own account.
    pub token_login: TtlCache<(), Option<String>>,
    /// By login. `None` if the token may not read permissions.
    pub write_access: TtlCache<String, Option<bool>>,
    pub failed_check_outputs: TtlCache<CommitCheck, String>,
    /// Whether a commit of the base has any check.
    pub base_has_checks: TtlCache<CommitId, bool>,
    /// Each pull request's `updated_at` when its status was last read.
    pub last_read_updates: Mutex<HashMap<u64, Option<Timestamp>>>,
    /// When each head was pushed, or first found on a pull request.
    pub pushed_at: Mutex<HashMap<CommitId, Instant>>,
    /// When the forge first reported each head as blocked without a known cause.
    pub blocked_since: Mutex<HashMap<CommitId, Instant>>,
}

impl ForgeContext {
    pub(crate) fn new(git: Git, connection: ForgeConnection) -> Result<Self> {
        let ForgeConnection { client, remote, git_credentials, settings } = connection;
        let cache = ForgeCache {
            repository: TtlCache::new(Duration::from_mins(10)),
            branch_rules: TtlCache::new(Duration::from_mins(5)),
            token_login: TtlCache::new(Duration::from_hours(1)),
            write_access: TtlCache::new(Duration::from_mins(10)),
            failed_check_outputs: TtlCache::new(Duration::from_hours(1)),
            base_has_checks: TtlCache::new(Duration::from_mins(10)),
            last_read_updates: Mutex::default(),
            pushed_at: Mutex::default(),
            blocked_since: Mutex::default(),
        };
        Ok(Self {
            client,
            settings,
            pre_push_hook: PrePushHook::from_repository(&git)?,
            branches: Arc::new(RemoteBranches::new(git.clone(), remote, git_credentials)),
            cache: Arc::new(cache),
            git,
        })
    }

    /// Returns a context that shares this one's state, and adds its requests to `counts`.
    pub(crate) fn with_request_counts(&self, counts: Arc<RequestCounts>) -> Self {
        Self {
            client: self.client.with_request_counts(counts),
            git: self.git.clone(),
            settings: self.settings.clone(),
            pre_push_hook: self.pre_push_hook.clone(),
            branches: self.branches.clone(),
            cache: self.cache.clone(),
        }
    }

    pub(crate) fn get_repository(&self) -> ClientResult<ForgeRepository> {
        self.cache.repository.get_or_fetch((), || self.client.get_repository())
    }

    pub(crate) fn get_branch_rules(&self, base: &BranchName) -> ClientResult<BranchRules> {
        self.cache.branch_rules.get_or_fetch(base.clone(), || self.client.get_branch_rules(base))
    }

    pub(crate) fn fetch_base_head(&self, base: &BranchName) -> Result<CommitId> {
        self.branches.fetch_head(base)?.ok_or_else(|| {
            let remote = &self.branches.remote().name;
            error_with_hint(
                format!("the base branch {base} no longer exists on {remote}"),
                "restore it",
            )
        })
    }

    /// Whether git shows `commit` on `base`. The forge's report of a merge is not sufficient.
    pub(crate) fn is_on_base(&self, commit: &CommitId, base: &BranchName) -> Result<bool> {
        self.git.is_ancestor(commit, &self.fetch_base_head(base)?)
    }

    /// Returns the open pull request from `branch` into `base`, else the latest one.
    pub(crate) fn find_pull_request(
        &self,
        branch: &BranchName,
        base: &BranchName,
    ) -> Result<Option<PullRequestDetails>> {
        let candidates = self.client.list_pull_requests(&self.get_repository()?, branch)?;
        let matching = candidates.into_iter().filter(|candidate| {
            candidate.head_branch == *branch
                && candidate.base_branch == *base
                && !candidate.is_from_fork
        });
        Ok(matching.max_by_key(|candidate| (candidate.is_open(), candidate.number)))
    }
}
