//! The output of `log`: ledger events interleaved with the children's activity.

use std::collections::VecDeque;
use std::io::{self, Write};

use console::Style;
use jiff::civil::Date;
use serde::Serialize;

use super::event::EventLevel;
use super::event::FormattedEvent;
use super::format;
use super::status_category::StatusCategory;
use super::text_layout::TextLayout;
use crate::agent::Activity;
use crate::app::log_reader::TranscriptWriter;
use crate::ids::{PlanId, StepKey, UnitId};
use crate::ledger::StoredEvent;
use crate::runner::describe_activity;
use crate::unit::UnitEvent;

/// In the brief format, only this many trailing lines of consecutive program output are shown.
const MAX_OUTPUT_LINES: usize = 30;
const MAX_REPEATED_LINES: usize = 12;
/// The width of a timestamp and the space after it.
const INDENT: usize = 9;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LogFormat {
    Brief,
    /// Includes shipctl's own steps and all program output.
    Full,
    Json,
}

pub(crate) struct Transcript<W> {
    writer: W,
    layout: TextLayout,
    format: LogFormat,
    /// Whether the events are those of more than one unit.
    show_unit_ids: bool,
    current_date: Option<Date>,
    buffered_output: VecDeque<String>,
    omitted_line_count: usize,
}

/// A line of `log --json` that comes from a child's log rather than from the ledger.
#[derive(Serialize)]
#[serde(tag = "event", rename = "activity")]
struct ActivityLine<'a> {
    plan: &'a PlanId,
    unit: &'a UnitId,
    step: &'a StepKey,
    activity: &'a Activity,
}

impl<W: Write> Transcript<W> {
    pub(crate) fn new(
        writer: W,
        layout: TextLayout,
        format: LogFormat,
        show_unit_ids: bool,
    ) -> Self {
        let (current_date, buffered_output) = Default::default();
        Self {
            writer,
            layout,
            format,
            show_unit_ids,
            current_date,
            buffered_output,
            omitted_line_count: 0,
        }
    }

    fn write_buffered_output(&mut self) -> io::Result<()> {
        if let omitted_line_count @ 1.. = std::mem::take(&mut self.omitted_line_count) {
            let elision = format!(
                "… {} (--full shows them)",
                format::pluralize(omitted_line_count, "earlier line")
            );
            self.buffered_output.push_front(elision);
        }
        std::mem::take(&mut self.buffered_output)
            .iter()
            .try_for_each(|line| self.write_indented(&Style::new().dim(), line))
    }

    fn write_indented(&mut self, style: &Style, text: &str) -> io::Result<()> {
        writeln!(
            self.writer,
            "{}",
            self.layout.format_hanging(&" ".repeat(INDENT + 2), style, text)
        )
    }

    fn write_json_line(&mut self, line: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.writer, line)?;
        writeln!(self.writer)
    }
}

impl<W: Write> TranscriptWriter for Transcript<W> {
    fn write_event(&mut self, stored_event: &StoredEvent) -> io::Result<()> {
        if self.format == LogFormat::Json {
            return self.write_json_line(stored_event);
        }
        let (layout, formatted) = (self.layout, FormattedEvent::from_event(&stored_event.event));
        if formatted.level == EventLevel::Debug && self.format != LogFormat::Full {
            return Ok(());
        }
        self.write_buffered_output()?;
        let local_time = format::to_local_time(stored_event.timestamp);
        if self.current_date.replace(local_time.date()) != self.current_date {
            writeln!(self.writer, "{}", layout.format_bold(local_time.date()))?;
        }
        let time = format_args!("{:.0}", local_time.time());
        // A failed gate's output was just printed from its child's log.
        let is_repeated = self.format == LogFormat::Brief
            && matches!(stored_event.event, UnitEvent::Findings { .. });
        let max_lines = if is_repeated { MAX_REPEATED_LINES } else { usize::MAX };
        let unit = if self.show_unit_ids {
            layout.format_bold(&stored_event.unit) + " "
        } else {
            String::new()
        };
        writeln!(
            self.writer,
            "{}",
            formatted.render(layout, &format!("{} {unit}", layout.format_dim(time)), max_lines)
        )
    }

    fn write_activity(&mut self, step: &StepKey, activity: &Activity) -> io::Result<()> {
        if self.format == LogFormat::Json {
            let (plan, unit) = (&step.owner.plan, &step.owner.unit);
            return self.write_json_line(&ActivityLine { plan, unit, step, activity });
        }
        let Some(text) = describe_activity(activity) else { return Ok(()) };
        let style = match activity {
            Activity::Output { .. } if self.format == LogFormat::Brief => {
                self.buffered_output.push_back(text);
                if self.buffered_output.len() > MAX_OUTPUT_LINES {
                    self.buffered_output.pop_front();
                    self.omitted_line_count += 1;
                }
                return Ok(());
            }
            Activity::AssistantMessage { .. } => Style::new(),
            Activity::ToolDenied { .. } => StatusCategory::Failed.to_style(),
            _ => Style::new().dim(),
        };
        self.write_buffered_output()?;
        self.write_indented(&style, &text)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.write_buffered_output()?;
        self.writer.flush()
    }
}
