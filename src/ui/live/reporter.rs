//! Converts the runner's reports to messages for the render thread.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use super::message::{RendererMessage, TableUpdate};
use super::prompt_controller::{DeferredPrompts, PromptController};
use super::renderer::Renderer;
use super::table_model::TableEntry;
use crate::agent::Activity;
use crate::app::input_request::{AnswerClient, InputRequest};
use crate::ids::StepKey;
use crate::ledger::StoredEvent;
use crate::logging::{self, LogError};
use crate::runner::Reporter;
use crate::scheduler::{RunScope, Scheduler};
use crate::ui::event::{EventLevel, FormattedEvent};
use crate::ui::prompt;
use crate::unit::UnitEvent;

pub(crate) struct LiveReporter {
    sender: Sender<RendererMessage>,
    render_thread: Option<JoinHandle<()>>,
    /// The value of `--wait`.
    waits_for_user: bool,
    can_prompt: bool,
    input_requests: Vec<InputRequest>,
    deferred: DeferredPrompts,
    /// A digest of the plan's units, used to detect edits to the plan.
    plan_digest: Option<u64>,
}

impl LiveReporter {
    /// Until the reporter is dropped, log lines are printed above the table, and held back while a
    /// dialog is open.
    pub(crate) fn new(client: AnswerClient, waits_for_user: bool) -> Self {
        let ((sender, messages), deferred) = (mpsc::channel(), DeferredPrompts::default());
        let controller = PromptController::new(client, deferred.clone(), sender.clone());
        let log_sender = sender.clone();
        logging::set_sink(Some(Arc::new(move |line| {
            // A failure cannot be logged from within the log sink.
            log_sender.send(RendererMessage::LogLine(line.into())).ok();
        })));
        let render_thread =
            std::thread::spawn(move || Renderer::new(controller).run_event_loop(&messages));
        let (render_thread, can_prompt) = (Some(render_thread), prompt::can_prompt());
        Self {
            sender,
            render_thread,
            waits_for_user,
            can_prompt,
            input_requests: Vec::new(),
            deferred,
            plan_digest: None,
        }
    }

    fn send_message(&self, message: RendererMessage) {
        self.sender.send(message).ok_or_log("send a message to the render thread");
    }
}

impl Reporter for LiveReporter {
    fn report_changes(&mut self, scheduler: &Scheduler, events: &[StoredEvent]) {
        let summaries = &scheduler.plan().units;
        let plan_digest =
            summaries.iter().fold(0, |sum: u64, summary| sum.rotate_left(1) ^ summary.digest);
        let is_full_update = self.plan_digest.replace(plan_digest) != Some(plan_digest);
        let live = scheduler.iter_live_units().map(|unit| &unit.name.unit);
        let changed_ids: HashSet<_> =
            live.chain(events.iter().map(|stored_event| &stored_event.unit)).collect();
        let changed =
            summaries.iter().filter(|summary| is_full_update || changed_ids.contains(&summary.id));

        let can_prompt = self.can_prompt && scheduler.settings().scope != RunScope::CommandsOnly;
        self.input_requests =
            if can_prompt { InputRequest::collect_all(scheduler) } else { Vec::new() };
        let notices = events.iter().filter_map(|stored_event| {
            let formatted = FormattedEvent::from_event(&stored_event.event);
            let is_input_request =
                matches!(&stored_event.event, UnitEvent::State { state, .. } if state.needs_user());
            (formatted.level == EventLevel::Notice && !(is_input_request && can_prompt))
                .then(|| (stored_event.unit.clone(), formatted))
        });
        self.send_message(RendererMessage::Changed(Box::new(TableUpdate {
            is_full_update,
            entries: changed.map(|summary| TableEntry::from_unit(scheduler, summary)).collect(),
            orchestrator: TableEntry::from_orchestrator(scheduler),
            baseline: TableEntry::from_baseline(scheduler),
            events: notices.collect(),
            input_requests: self.input_requests.clone(),
            is_active: scheduler.is_active(),
        })));
    }

    fn report_activity(&mut self, step: &StepKey, activity: &Activity) {
        self.send_message(RendererMessage::Activity(step.clone(), activity.clone()));
    }

    fn report_warning(&mut self, text: &str) {
        self.send_message(RendererMessage::Warning(text.into()));
    }

    fn should_wait_for_user(&self) -> bool {
        self.waits_for_user
            || self.input_requests.iter().any(|request| !self.deferred.contains(request))
    }
}

/// Cancels any open prompt and clears the table.
impl Drop for LiveReporter {
    fn drop(&mut self) {
        self.send_message(RendererMessage::Close);
        if self.render_thread.take().is_some_and(|thread| thread.join().is_err()) {
            logging::set_sink(None);
            tracing::debug!("the render thread panicked");
        }
    }
}
