//! Decides when to prompt, and delivers each answer to the runner.
//!
//! While units are active the table stays visible, and a key press opens the first dialog. When
//! only waits for the user remain, the dialog opens automatically.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use console::{Key, Term};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::dialog::{format_request_details, run_dialog};
use super::message::RendererMessage;
use crate::app::input_request::{AnswerClient, InputRequest};
use crate::logging::LogError;
use crate::scheduler::RunCommand;
use crate::ui::prompt::{self, PromptError, PromptThread, write_terminal_line};
use crate::ui::text_layout::TextLayout;
use crate::unit::WaitReason;

/// The input requests that the user has deferred. They do not keep the runner waiting.
#[derive(Clone, Default)]
pub(crate) struct DeferredPrompts(Arc<Mutex<Vec<InputRequest>>>);

pub(crate) struct PromptController {
    client: AnswerClient,
    deferred: DeferredPrompts,
    sender: Sender<RendererMessage>,
    pub input_requests: Vec<InputRequest>,
    pub is_active: bool,
    /// Messages that have yet to be printed.
    pub notices: Vec<String>,
    open_prompt: Option<OpenPrompt>,
    /// The id of the latest prompt. Results of earlier prompts are ignored.
    last_prompt_id: u64,
    /// Set when the user presses a key to open the dialogs. Holds the typed character, or is empty
    /// for Enter.
    requested_input: Option<String>,
    is_disabled: bool,
}

enum OpenPrompt {
    Key(PromptThread<Key>),
    Dialog(InputRequest, PromptThread<Option<RunCommand>>),
}

impl PromptController {
    pub(crate) fn new(
        client: AnswerClient,
        deferred: DeferredPrompts,
        sender: Sender<RendererMessage>,
    ) -> Self {
        Self {
            client,
            deferred,
            sender,
            input_requests: Vec::new(),
            is_active: true,
            notices: Vec::new(),
            open_prompt: None,
            last_prompt_id: 0,
            requested_input: None,
            is_disabled: false,
        }
    }

    /// Whether a dialog is using the terminal.
    pub(crate) fn has_open_dialog(&self) -> bool {
        matches!(self.open_prompt, Some(OpenPrompt::Dialog(..)))
    }

    pub(crate) fn is_waiting_for_key(&self) -> bool {
        matches!(self.open_prompt, Some(OpenPrompt::Key(_)))
    }

    /// Cancels an obsolete prompt. Returns the request whose dialog should open now, if any.
    pub(crate) fn update_prompts(&mut self) -> Result<Option<InputRequest>> {
        if let Some(OpenPrompt::Dialog(request, _)) = &self.open_prompt {
            if self.input_requests.contains(request) {
                return Ok(None);
            }
            self.notices
                .push(format!("{} is no longer waiting, and needs no answer here.", request.unit));
            self.cancel_prompt();
        }
        if self.input_requests.is_empty() && !self.client.has_queued_commands() {
            self.requested_input = None;
            self.cancel_prompt();
            return Ok(None);
        }
        if self.is_disabled || !prompt::can_prompt() {
            self.defer_all();
            return Ok(None);
        }
        for (unit, error) in self.client.collect_rejections()? {
            self.notices.push(format!("{unit} {error}."));
        }
        if self.requested_input.is_some() || !self.is_active {
            let requests =
                self.input_requests.iter().filter(|request| !self.deferred.contains(request));
            if let Some(request) = self.client.find_open_request(requests)? {
                return Ok(Some(request.clone()));
            }
        }
        self.requested_input = None;
        if self.open_prompt.is_none() && !self.input_requests.is_empty() {
            self.open_prompt =
                Some(OpenPrompt::Key(self.spawn_prompt(|term| Ok(term.read_key()?))));
        }
        Ok(None)
    }

    /// The caller must clear the table from the terminal first.
    pub(crate) fn open_dialog(&mut self, request: InputRequest) -> Result<()> {
        self.cancel_prompt();
        let context = self.client.load_context(&request)?;
        let accepts_text = request.waiting.reason == WaitReason::Question;
        let initial_text =
            self.requested_input.as_mut().map(std::mem::take).filter(|_| accepts_text);
        let initial_text = initial_text.unwrap_or_default();
        if initial_text.is_empty() {
            prompt::discard_typeahead();
        }
        Term::stderr().write_line(&format!(
            "\n{}",
            format_request_details(TextLayout::for_stderr(), &request, &context)
        ))?;
        let (dialog_request, run) = (request.clone(), self.client.run().clone());
        let dialog =
            self.spawn_prompt(move |term| run_dialog(&dialog_request, term, &run, &initial_text));
        self.open_prompt = Some(OpenPrompt::Dialog(request, dialog));
        Ok(())
    }

    pub(crate) fn handle_prompt_finished(&mut self, prompt_id: u64) -> Result<()> {
        let error = match self.open_prompt.take_if(|_| prompt_id == self.last_prompt_id) {
            None => return Ok(()),
            Some(OpenPrompt::Key(prompt)) => {
                prompt.wait_for_answer().map(|key| self.handle_key(&key)).err()
            }
            Some(OpenPrompt::Dialog(request, prompt)) => match prompt.wait_for_answer() {
                Ok(command) => return self.send_answer(request, command),
                Err(error) => {
                    write_terminal_line("");
                    Some(error)
                }
            },
        };
        self.is_disabled |= error.is_some();
        // In raw mode Ctrl-C generates no signal, so it is raised here.
        if error == Some(PromptError::Interrupted) {
            self.input_requests.clear();
            kill(Pid::this(), Signal::SIGINT)?;
        }
        Ok(())
    }

    pub(crate) fn cancel_prompt(&mut self) {
        match self.open_prompt.take() {
            Some(OpenPrompt::Key(prompt)) => prompt.cancel(),
            Some(OpenPrompt::Dialog(_, prompt)) => {
                prompt.cancel();
                write_terminal_line("");
            }
            None => {}
        }
    }

    /// Defers all current and future requests, so that the run can end and print the commands
    /// instead.
    pub(crate) fn disable_prompts(&mut self) {
        self.is_disabled = true;
        self.defer_all();
    }

    fn handle_key(&mut self, key: &Key) {
        self.requested_input = match key {
            Key::Enter => Some(String::new()),
            Key::Char(character) if !character.is_control() => Some(character.to_string()),
            _ => return,
        };
        self.deferred.lock().clear();
    }

    /// A `command` of `None` defers `request`.
    fn send_answer(&mut self, request: InputRequest, command: Option<RunCommand>) -> Result<()> {
        if let Some(command) = command {
            if !self.client.send_answer(&request, &command)? {
                self.notices
                    .push(format!("{} was already answered from another terminal.", request.unit));
            }
        } else {
            self.deferred.lock().push(request);
        }
        self.client.wake_runner();
        Ok(())
    }

    fn defer_all(&mut self) {
        self.cancel_prompt();
        self.deferred.lock().clone_from(&self.input_requests);
        self.client.wake_runner();
    }

    fn spawn_prompt<T: Send + 'static>(
        &mut self,
        dialog: impl FnOnce(&Term) -> dialoguer::Result<T> + Send + 'static,
    ) -> PromptThread<T> {
        self.last_prompt_id += 1;
        let (sender, prompt_id) = (self.sender.clone(), self.last_prompt_id);
        PromptThread::spawn(dialog, move || {
            sender.send(RendererMessage::Answered(prompt_id)).ok_or_log("report a finished prompt");
        })
    }
}

impl DeferredPrompts {
    pub(crate) fn contains(&self, request: &InputRequest) -> bool {
        self.lock().contains(request)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<InputRequest>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
