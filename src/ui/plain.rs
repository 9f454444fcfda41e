//! Reports a run as plain lines on stderr, or as JSON lines on stdout.

use std::io::Write;

use super::event::EventLevel;
use super::event::FormattedEvent;
use super::format;
use super::text_layout::TextLayout;
use super::text_layout::format_warning;
use crate::ledger::StoredEvent;
use crate::logging::LogError;
use crate::runner::Reporter;
use crate::scheduler::Scheduler;

const MAX_DETAIL_LINES: usize = 20;

pub(crate) struct PlainReporter {
    pub json: bool,
    pub waits_for_user: bool,
}

impl Reporter for PlainReporter {
    fn report_changes(&mut self, _scheduler: &Scheduler, events: &[StoredEvent]) {
        let format_line = |stored_event: &StoredEvent| {
            if self.json {
                return serde_json::to_string(stored_event).ok_or_log("serialize an event");
            }
            let (layout, formatted) =
                (TextLayout::for_stderr(), FormattedEvent::from_event(&stored_event.event));
            (formatted.level >= EventLevel::Progress).then(|| {
                let prefix = format!(
                    "{} {} ",
                    format::format_local_time(stored_event.timestamp, "%T"),
                    layout.format_bold(&stored_event.unit)
                );
                formatted.render(layout, &prefix, MAX_DETAIL_LINES)
            })
        };
        let text: String = events.iter().filter_map(format_line).map(|line| line + "\n").collect();
        // A closed pipe must not stop the run.
        if self.json {
            std::io::stdout().write_all(text.as_bytes()).ok_or_log("write to stdout");
        } else {
            std::io::stderr().write_all(text.as_bytes()).ok();
        }
    }

    fn report_warning(&mut self, text: &str) {
        writeln!(std::io::stderr().lock(), "{}", format_warning(TextLayout::for_stderr(), text))
            .ok();
    }

    fn should_wait_for_user(&self) -> bool {
        self.waits_for_user
    }
}
