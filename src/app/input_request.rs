//! The waits for user input in a live run, and the delivery of the user's answers to its runner.

use anyhow::Result;

use crate::git::Git;
use crate::ids::{UnitId, UnitRef};
use crate::ledger::{self, Ledger, RunRecord};
use crate::logging::LogError;
use crate::runner::PlanOverview;
use crate::scheduler::{Composer, ORCHESTRATOR, OrchestratorState, RunCommand, Scheduler};
use crate::unit::{
    Author, RequestError, StepKind, Unit, UnitRequest, UnitState, WaitReason, WaitState,
};

/// A wait for user input. A repeated question is a different request, because its deadline differs.
#[derive(Clone, PartialEq)]
pub(crate) struct InputRequest {
    pub unit: UnitId,
    pub waiting: WaitState,
    /// The request that "Try again" sends.
    pub retry_request: UnitRequest,
}

/// The current status of an input request, according to the ledger.
#[derive(PartialEq)]
enum InputRequestStatus {
    Open,
    /// The unit is reconciling with its branch, and may return to the same wait.
    Reconciling,
    /// The request is answered, or an answer is queued for the runner.
    Answered,
}

impl InputRequest {
    pub(crate) fn collect_all(scheduler: &Scheduler) -> Vec<Self> {
        if !scheduler.is_waiting_for_user() {
            return Vec::new();
        }
        let uses_orchestrator = scheduler.settings().composer == Composer::Orchestrator;
        let orchestrator_request =
            Self::from_orchestrator(scheduler.orchestrator()).filter(|_| uses_orchestrator);
        orchestrator_request
            .into_iter()
            .chain(scheduler.iter_live_units().filter_map(Self::from_unit))
            .collect()
    }

    fn from_unit(unit: &Unit) -> Option<Self> {
        let waiting = match unit.get_state() {
            UnitState::Waiting(waiting) => waiting,
            UnitState::Working(step) if step.kind == StepKind::Reconcile => unit.get_last_wait()?,
            _ => return None,
        };
        let build_request = || Self {
            unit: unit.name.unit.clone(),
            waiting: waiting.clone(),
            retry_request: unit.build_retry_request(),
        };
        waiting.reason.needs_user().then(build_request)
    }

    fn from_orchestrator(orchestrator: &OrchestratorState) -> Option<Self> {
        let Some(UnitState::Waiting(waiting)) = &orchestrator.state else { return None };
        let retry_request = UnitRequest::Reopen { author: Author::User };
        let build_request =
            || Self { unit: UnitId::new(ORCHESTRATOR), waiting: waiting.clone(), retry_request };
        waiting.reason.needs_user().then(build_request)
    }

    fn read_status(&self, ledger: &Ledger, run: &RunRecord) -> Result<InputRequestStatus> {
        // The command queue is read first: once a command has left it, the unit already reflects
        // that command.
        let is_queued =
            ledger.list_pending_commands(&run.id)?.iter().any(|(_, command)| match command {
                RunCommand::Unit(unit, _) => *unit == self.unit,
                RunCommand::Message(_) | RunCommand::StopAll => self.is_from_orchestrator(),
            });
        let unit = ledger.get_unit(&UnitRef { plan: run.id.clone(), unit: self.unit.clone() })?;
        let current = match &unit {
            Some(unit) => Self::from_unit(unit),
            None => Self::from_orchestrator(&ledger.get_orchestrator_state(&run.id)?),
        };
        Ok(match unit.and_then(|unit| unit.get_state().get_step().cloned()) {
            _ if is_queued || current.as_ref() != Some(self) => InputRequestStatus::Answered,
            Some(_) => InputRequestStatus::Reconciling,
            None => InputRequestStatus::Open,
        })
    }

    pub(crate) fn is_from_orchestrator(&self) -> bool {
        self.unit.as_str() == ORCHESTRATOR
    }
}

/// The context that the user needs to answer an input request.
pub(crate) struct InputContext {
    pub overview: PlanOverview,
    /// The output of `git diff --stat` for a unit that waits for a merge.
    pub diff_stat: Option<String>,
}

/// Sends answers through the ledger's command queue, like commands from another terminal.
pub(crate) struct AnswerClient {
    git: Git,
    run: RunRecord,
    /// The queue id and the unit of each command that the runner has not yet processed.
    queued_commands: Vec<(i64, UnitId)>,
}

impl AnswerClient {
    pub(crate) fn new(git: &Git, run: &RunRecord) -> Self {
        Self { git: git.clone(), run: run.clone(), queued_commands: Vec::new() }
    }

    pub(crate) fn run(&self) -> &RunRecord {
        &self.run
    }

    pub(crate) fn has_queued_commands(&self) -> bool {
        !self.queued_commands.is_empty()
    }

    /// Returns the first of `requests` that can be answered now.
    pub(crate) fn find_open_request<'a>(
        &self,
        requests: impl Iterator<Item = &'a InputRequest>,
    ) -> Result<Option<&'a InputRequest>> {
        let ledger = Ledger::open_or_create(&self.git)?;
        for request in requests {
            if request.read_status(&ledger, &self.run)? == InputRequestStatus::Open {
                return Ok(Some(request));
            }
        }
        Ok(None)
    }

    pub(crate) fn load_context(&self, request: &InputRequest) -> Result<InputContext> {
        let ledger = Ledger::open_or_create(&self.git)?;
        let overview = PlanOverview::load(&self.git, &ledger, &ledger.list_runs()?, &self.run)?;
        let mut diff_stat = None;
        if request.waiting.reason == WaitReason::UserMerge
            && let Some(unit) = overview.units.get(&request.unit)
            && let Some(snapshot) = unit.get_snapshot()
        {
            let range = format!("{}...{}", snapshot.merge_base, snapshot.head);
            let diff =
                self.git.command(["diff", "--no-color", "--stat=70", "--stat-count=8", &range]);
            diff_stat = diff.output_text().ok_or_log(format_args!("summarize the diff {range}"));
        }
        Ok(InputContext { overview, diff_stat })
    }

    /// Queues `command` as the answer to `request`. Returns false, and queues nothing, if another
    /// process has answered first.
    pub(crate) fn send_answer(
        &mut self,
        request: &InputRequest,
        command: &RunCommand,
    ) -> Result<bool> {
        let ledger = Ledger::open_or_create(&self.git)?;
        if request.read_status(&ledger, &self.run)? == InputRequestStatus::Answered {
            return Ok(false);
        }
        let command_id = ledger.enqueue_command(&self.run.id, command)?;
        self.queued_commands.push((command_id, request.unit.clone()));
        Ok(true)
    }

    /// Removes the commands that the runner has processed, and returns those that it rejected.
    pub(crate) fn collect_rejections(&mut self) -> Result<Vec<(UnitId, RequestError)>> {
        let mut rejections = Vec::new();
        if self.has_queued_commands() {
            let ledger = Ledger::open_or_create(&self.git)?;
            for (command_id, unit) in std::mem::take(&mut self.queued_commands) {
                match ledger.get_command_result(command_id)? {
                    None => self.queued_commands.push((command_id, unit)),
                    Some(Err(error)) => rejections.push((unit, error)),
                    Some(Ok(())) => {}
                }
            }
        }
        Ok(rejections)
    }

    /// Makes the runner read its command queue, and check whether it should still wait for the user.
    pub(crate) fn wake_runner(&self) {
        ledger::wake_runner(&self.git, &self.run.id);
    }
}
