//! The thread that writes to the terminal. It sleeps until a message arrives or a timer needs
//! redrawing.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use jiff::Timestamp;

use super::dialog::format_request_headline;
use super::message::RendererMessage;
use super::prompt_controller::PromptController;
use super::table_model::TableModel;
use crate::error::format_with_hint;
use crate::logging;
use crate::ui::prompt::write_terminal_line;
use crate::ui::text_layout::TextLayout;
use crate::ui::text_layout::format_warning;

const TICK_INTERVAL: Duration = Duration::from_secs(1);
const MIN_REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const MAX_DETAIL_LINES: usize = 8;

pub(crate) struct Renderer {
    table: TableModel,
    controller: PromptController,
    /// Displays the table. `None` before the run starts and while a dialog is open. One bar holds all
    /// rows, because their column widths depend on each other and `status` shares the layout.
    bar: Option<ProgressBar>,
    /// Lines that have yet to be printed above the table.
    pending_lines: Vec<String>,
}

impl Renderer {
    pub(crate) fn new(controller: PromptController) -> Self {
        Self { table: TableModel::new(), controller, bar: None, pending_lines: Vec::new() }
    }

    pub(crate) fn run_event_loop(mut self, messages: &Receiver<RendererMessage>) {
        let (mut last_draw, mut next_draw) = (Instant::now(), None::<Instant>);
        loop {
            let timeout = next_draw.map_or(Duration::MAX, |next_draw| {
                next_draw.saturating_duration_since(Instant::now())
            });
            match messages.recv_timeout(timeout) {
                Ok(RendererMessage::Close) | Err(RecvTimeoutError::Disconnected) => break,
                Ok(message) => {
                    if let Err(error) = self.handle_message(message) {
                        let cause = format!(
                            "interactive prompts are disabled: {}",
                            format_with_hint(&error)
                        );
                        self.pending_lines.push(format_warning(TextLayout::for_stderr(), &cause));
                        self.controller.disable_prompts();
                    }
                    next_draw = Some(last_draw + MIN_REDRAW_INTERVAL);
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            if next_draw.is_some_and(|next_draw| next_draw <= Instant::now()) {
                self.draw_table();
                last_draw = Instant::now();
                next_draw = (self.controller.is_active && !self.controller.has_open_dialog())
                    .then(|| last_draw + TICK_INTERVAL);
            }
        }
        self.controller.cancel_prompt();
        self.clear_table();
        logging::set_sink(None);
        for message in messages.try_iter() {
            if let RendererMessage::LogLine(line) = message {
                write_terminal_line(&line);
            }
        }
    }

    fn handle_message(&mut self, message: RendererMessage) -> Result<()> {
        match message {
            RendererMessage::Activity(step, activity) => {
                self.table.record_activity(&step, &activity);
                return Ok(());
            }
            RendererMessage::Warning(text) => {
                self.pending_lines.push(format_warning(TextLayout::for_stderr(), &text));
                return Ok(());
            }
            RendererMessage::LogLine(line) => {
                self.pending_lines.push(line);
                return Ok(());
            }
            RendererMessage::Changed(update) => {
                let layout = TextLayout::for_stderr();
                self.pending_lines.extend(update.events.iter().map(|(unit, formatted)| {
                    formatted.render(
                        layout,
                        &format!("{} ", layout.format_bold(unit)),
                        MAX_DETAIL_LINES,
                    )
                }));
                self.table.apply_update(update.is_full_update, update.entries, update.orchestrator);
                self.table.set_baseline(update.baseline);
                (self.controller.input_requests, self.controller.is_active) =
                    (update.input_requests, update.is_active);
            }
            RendererMessage::Answered(prompt_id) => {
                self.controller.handle_prompt_finished(prompt_id)?
            }
            RendererMessage::Close => {}
        }
        let due_request = self.controller.update_prompts()?;
        let notices = self.controller.notices.drain(..);
        self.pending_lines
            .extend(notices.map(|notice| TextLayout::for_stderr().format_dim(notice)));
        if let Some(request) = due_request {
            self.clear_table();
            self.controller.open_dialog(request)?;
        }
        Ok(())
    }

    fn draw_table(&mut self) {
        if self.controller.has_open_dialog() {
            return;
        }
        if self.table.is_empty() {
            return self.clear_table();
        }
        let requests =
            self.controller.input_requests.iter().filter(|_| self.controller.is_waiting_for_key());
        let headlines: Vec<_> = requests.map(format_request_headline).collect();
        let height = Term::stderr().size().0.into();
        let frame =
            self.table.render_frame(TextLayout::for_stderr(), height, &headlines, Timestamp::now());
        let bar = self.bar.get_or_insert_with(|| {
            let target = ProgressDrawTarget::term_like(Box::new(Term::buffered_stderr()));
            let style = ProgressStyle::with_template("{msg}").expect("the template is valid");
            ProgressBar::with_draw_target(None, target).with_style(style)
        });
        if !self.pending_lines.is_empty() {
            // `ProgressBar::println` pads each line instead of ending it with a newline, which
            // breaks copying.
            let text = std::mem::take(&mut self.pending_lines).join("\n");
            bar.suspend(|| write_terminal_line(&text));
        }
        bar.set_message(frame);
    }

    /// Removes the table from the terminal and prints `pending_lines`.
    fn clear_table(&mut self) {
        self.bar.take().inspect(ProgressBar::finish_and_clear);
        for line in self.pending_lines.drain(..) {
            write_terminal_line(&line);
        }
    }
}
