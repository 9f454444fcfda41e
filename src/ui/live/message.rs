//! The messages that the render thread receives.

use super::table_model::TableEntry;
use crate::agent::Activity;
use crate::app::input_request::InputRequest;
use crate::ids::{StepKey, UnitId};
use crate::ui::event::FormattedEvent;

pub(crate) enum RendererMessage {
    Changed(Box<TableUpdate>),
    Activity(StepKey, Activity),
    Warning(String),
    /// A line of diagnostic logging.
    LogLine(String),
    /// The prompt with this id has finished.
    Answered(u64),
    Close,
}

pub(crate) struct TableUpdate {
    /// True if `entries` holds every unit of the plan rather than only the changed ones.
    pub is_full_update: bool,
    pub entries: Vec<TableEntry>,
    pub orchestrator: Option<TableEntry>,
    pub baseline: Option<TableEntry>,
    pub events: Vec<(UnitId, FormattedEvent)>,
    pub input_requests: Vec<InputRequest>,
    pub is_active: bool,
}
