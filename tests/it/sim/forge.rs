//! A model of a forge with pull requests, checks and an optional merge queue.

use shipctl::model::{
    CheckStatus, FailedCheck, ForgeStatus, PullRequest, PullRequestState, ReviewComment,
};
use shipctl::unit::{PendingComment, StepResult, Unit};

use super::git::{EditKind, SimulatedCommit};
use super::simulation::{MAX_UNITS, Simulation, to_unit_index};

#[derive(Default)]
pub struct SimulatedForge {
    pub has_queue: bool,
    pub pull_requests: [Option<SimulatedPullRequest>; MAX_UNITS],
    pub posted_comments: Vec<PendingComment>,
}

pub struct SimulatedPullRequest {
    pub head: SimulatedCommit,
    pub state: PullRequestState,
    /// The checks of `head` have finished.
    pub checks_finished: bool,
    /// The forge requires a user's approval.
    pub needs_approval: bool,
    pub comments: Vec<ReviewComment>,
}

impl Simulation {
    pub fn build_forge_status(&self, unit_index: usize) -> ForgeStatus {
        let Some(pull_request) = &self.forge.pull_requests[unit_index] else {
            return ForgeStatus::default();
        };
        let checks = if !pull_request.checks_finished {
            CheckStatus::Pending("ci".into())
        } else if self
            .git
            .find_unfixed_edits(self.git.get_tree(pull_request.head), EditKind::FailsCheck)
            != 0
        {
            CheckStatus::Failed(vec![FailedCheck { name: "ci".into(), output: String::new() }])
        } else {
            CheckStatus::Passed
        };
        let (head, comments) = (Some(pull_request.head.to_id()), pull_request.comments.clone());
        ForgeStatus {
            head,
            pull_request: Some(pull_request.to_pull_request(self.has_conflicts(pull_request))),
            checks,
            comments,
        }
    }

    pub fn push_branch(&mut self, unit: &Unit) -> StepResult {
        let (unit_index, snapshot) = (to_unit_index(&unit.name.unit), unit.get_snapshot().unwrap());
        let head = SimulatedCommit::from_id(&snapshot.head);
        let pull_request =
            self.forge.pull_requests[unit_index].get_or_insert_with(|| SimulatedPullRequest {
                head,
                state: PullRequestState::Open,
                checks_finished: false,
                needs_approval: self.rng.sample_fault(5),
                comments: Vec::new(),
            });
        if pull_request.head != head && snapshot.forge.head != Some(pull_request.head.to_id()) {
            return StepResult::RefMoved;
        }
        pull_request.move_head(head);
        StepResult::Pushed(pull_request.to_pull_request(false))
    }

    pub fn post_comment(&mut self, comment: &PendingComment) -> StepResult {
        if !self.forge.posted_comments.iter().any(|posted| posted.key == comment.key) {
            self.check_comment(comment);
            self.forge.posted_comments.push(comment.clone());
        }
        StepResult::Posted
    }

    /// Merges or queues the pull request, if its head is `head`.
    pub fn merge_pull_request(&mut self, unit_index: usize, head: SimulatedCommit) -> StepResult {
        let pull_request = self.forge.pull_requests[unit_index]
            .as_mut()
            .expect("there is no pull request to merge");
        if pull_request.head != head || pull_request.state != PullRequestState::Open {
            StepResult::RefMoved
        } else if pull_request.needs_approval {
            StepResult::MergeBlocked("it needs an approval".into())
        } else if self.forge.has_queue {
            pull_request.state = PullRequestState::Queued;
            StepResult::Queued
        } else {
            self.squash_pull_request(unit_index)
                .map_or(StepResult::RefMoved, |commit| StepResult::Merged(commit.to_id()))
        }
    }

    pub fn dequeue_pull_request(&mut self, unit_index: usize) -> StepResult {
        let pull_request = self.forge.pull_requests[unit_index]
            .as_mut()
            .expect("there is no pull request to dequeue");
        match &pull_request.state {
            PullRequestState::Merged(commit) => return StepResult::Merged(commit.clone()),
            PullRequestState::Queued => pull_request.state = PullRequestState::Open,
            PullRequestState::Open | PullRequestState::Closed => {}
        }
        StepResult::Dequeued
    }

    pub fn squash_pull_request(&mut self, unit_index: usize) -> Option<SimulatedCommit> {
        let pull_request = self.forge.pull_requests[unit_index].as_mut()?;
        let tree = self.git.merge_trees(pull_request.head, self.git.base_head)?;
        let commit = self.git.create_commit(self.git.base_head, tree);
        pull_request.state = PullRequestState::Merged(commit.to_id());
        self.land_commit(unit_index, commit);
        Some(commit)
    }

    /// Finishes the pull request's checks, and processes it if it is in the merge queue.
    pub fn advance_forge(&mut self, unit_index: usize) {
        let Some(pull_request) = &mut self.forge.pull_requests[unit_index] else { return };
        pull_request.checks_finished = true;
        if pull_request.state == PullRequestState::Queued {
            pull_request.state = PullRequestState::Open;
            if !self.rng.sample_fault(10) {
                self.squash_pull_request(unit_index);
            }
        }
        self.poll_unit(unit_index);
    }

    /// Checks do not run on a pull request that conflicts.
    pub fn is_forge_busy(&self, unit_index: usize) -> bool {
        self.forge.pull_requests[unit_index].as_ref().is_some_and(|pull_request| {
            pull_request.state == PullRequestState::Queued
                || !(pull_request.checks_finished || self.has_conflicts(pull_request))
        })
    }

    fn has_conflicts(&self, pull_request: &SimulatedPullRequest) -> bool {
        self.git.merge_trees(pull_request.head, self.git.base_head).is_none()
    }
}

impl SimulatedPullRequest {
    pub fn move_head(&mut self, head: SimulatedCommit) {
        if self.head != head {
            (self.head, self.checks_finished) = (head, false);
            if self.state == PullRequestState::Queued {
                self.state = PullRequestState::Open;
            }
        }
    }

    fn to_pull_request(&self, has_conflicts: bool) -> PullRequest {
        let merge_blocker = self.needs_approval.then(|| "it needs an approval".into());
        PullRequest {
            number: 1,
            url: String::new(),
            state: self.state.clone(),
            is_release: false,
            approval_count: 0,
            has_conflicts,
            merge_blocker,
        }
    }
}
