//! A cancellable dialoguer prompt on its own thread.
//!
//! dialoguer blocks until a key is pressed, and returns early only if its read is interrupted. The
//! thread therefore blocks every signal except `CANCEL_SIGNAL`, which is sent to it to cancel the
//! prompt.

use std::io::{ErrorKind, IsTerminal, stderr, stdin};
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::time::Duration;

use console::{Term, style};
use dialoguer::Confirm;
use dialoguer::theme::ColorfulTheme;
use nix::sys::pthread::pthread_kill;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::sys::termios::{FlushArg, SetArg, tcflush, tcgetattr, tcsetattr};
use nix::unistd::{getpgrp, tcgetpgrp};

use crate::logging::LogError;

const CANCEL_SIGNAL: Signal = Signal::SIGURG;

pub(crate) struct PromptThread<T>(JoinHandle<Result<T, PromptError>>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PromptError {
    /// The user pressed Ctrl-C.
    Interrupted,
    /// The terminal cannot be read.
    Unreadable,
}

/// Whether stderr can be redrawn.
pub(crate) fn is_terminal() -> bool {
    stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Whether this is the terminal's foreground process group. A background job that reads the
/// terminal is stopped.
pub(crate) fn can_prompt() -> bool {
    is_terminal() && tcgetpgrp(stdin()) == Ok(getpgrp())
}

/// Discards pending input, so that keys pressed before a prompt is shown do not answer it.
pub(crate) fn discard_typeahead() {
    tcflush(stdin(), FlushArg::TCIFLUSH).ok_or_log("discard terminal input");
}

/// Shows the yes/no `question` and blocks until it is answered.
pub(crate) fn prompt_confirmation(question: String, default: bool) -> Result<bool, PromptError> {
    discard_typeahead();
    let dialog = move |term: &Term| {
        Confirm::with_theme(&build_theme()).with_prompt(question).default(default).interact_on(term)
    };
    let answer = PromptThread::spawn(dialog, || {}).wait_for_answer();
    if answer.is_err() {
        write_terminal_line("");
    }
    answer
}

/// Writes `line` to stderr. A failure is ignored, because the log goes to the same stream.
pub(crate) fn write_terminal_line(line: &str) {
    Term::stderr().write_line(line).ok();
}

pub(crate) fn build_theme() -> ColorfulTheme {
    let build_prefix = |text: &str| style(text.to_owned()).for_stderr();
    ColorfulTheme {
        prompt_prefix: build_prefix("  ?").yellow().bold(),
        success_prefix: build_prefix("  ✓").green(),
        error_prefix: build_prefix("  ✗").red(),
        active_item_prefix: build_prefix("  ❯").cyan(),
        inactive_item_prefix: build_prefix("   "),
        ..ColorfulTheme::default()
    }
}

impl<T: Send + 'static> PromptThread<T> {
    /// Runs `dialog` on a new thread. Calls `on_finished` after the terminal modes are restored,
    /// when [`Self::wait_for_answer`] no longer blocks.
    pub(crate) fn spawn(
        dialog: impl FnOnce(&Term) -> dialoguer::Result<T> + Send + 'static,
        on_finished: impl FnOnce() + Send + 'static,
    ) -> Self {
        extern "C" fn ignore_signal(_: i32) {}
        let handler = SigHandler::Handler(ignore_signal);
        // SAFETY: the handler does nothing.
        unsafe {
            sigaction(CANCEL_SIGNAL, &SigAction::new(handler, SaFlags::empty(), SigSet::empty()))
        }
        .ok_or_log("install the handler that cancels prompts");
        Self(std::thread::spawn(move || {
            let mut blocked = SigSet::all();
            blocked.remove(CANCEL_SIGNAL);
            blocked.thread_set_mask().ok_or_log("block signals on the prompt thread");
            let (term, terminal_modes) = (Term::stderr(), tcgetattr(stdin()));
            let answer = dialog(&term).map_err(|dialoguer::Error::IO(error)| match error.kind() {
                ErrorKind::Interrupted => PromptError::Interrupted,
                _ => PromptError::Unreadable,
            });
            terminal_modes
                .and_then(|terminal_modes| tcsetattr(stdin(), SetArg::TCSANOW, &terminal_modes))
                .ok_or_log("restore the terminal modes");
            term.show_cursor().ok_or_log("show the cursor");
            on_finished();
            answer
        }))
    }

    pub(crate) fn wait_for_answer(self) -> Result<T, PromptError> {
        self.0.join().unwrap_or(Err(PromptError::Unreadable))
    }

    pub(crate) fn cancel(self) {
        // A signal that arrives between two reads is lost, so it is sent repeatedly.
        while !self.0.is_finished() {
            pthread_kill(self.0.as_pthread_t() as _, CANCEL_SIGNAL)
                .ok_or_log("signal the prompt thread");
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
