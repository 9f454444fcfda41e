//! Groups unit states into the categories that output distinguishes by symbol and colour.

use console::Style;

use crate::unit::{StateKind, StateView, UnitStatus};

/// Ordered by display priority, highest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum StatusCategory {
    /// The unit waits for user input.
    NeedsUser,
    /// A child or step is running, or the unit is in a wait that ends without the user.
    Active,
    Failed,
    Pending,
    Done,
    /// The plan defers the unit, or lands it with another.
    NotRun,
}

pub(crate) fn iter_categories(
    statuses: &[UnitStatus],
) -> impl Iterator<Item = StatusCategory> + Clone {
    statuses.iter().map(|status| StatusCategory::from_state(&status.state))
}

impl StatusCategory {
    pub(crate) const ALL: [Self; 6] =
        [Self::Done, Self::Active, Self::NeedsUser, Self::Failed, Self::Pending, Self::NotRun];

    pub(crate) fn from_state(state: &StateView) -> Self {
        match state.kind {
            StateKind::Pending if state.cause.is_some() => Self::NotRun,
            StateKind::Pending => Self::Pending,
            StateKind::Wait if state.needs_user() => Self::NeedsUser,
            StateKind::Child | StateKind::Step | StateKind::Wait => Self::Active,
            StateKind::Terminal if state.is_done() => Self::Done,
            StateKind::Terminal => Self::Failed,
        }
    }

    pub(crate) fn to_symbol(self) -> char {
        match self {
            Self::NeedsUser => '?',
            Self::Active => '◐',
            Self::Failed => '✗',
            Self::Pending => '○',
            Self::Done => '✓',
            Self::NotRun => '◌',
        }
    }

    pub(crate) fn to_style(self) -> Style {
        match self {
            Self::NeedsUser => Style::new().yellow().bold(),
            Self::Active => Style::new().cyan(),
            Self::Failed => Style::new().red(),
            Self::Pending | Self::NotRun => Style::new().dim(),
            Self::Done => Style::new().green(),
        }
    }

    /// Returns the text that follows a count of units in this category.
    pub(crate) fn to_label(self) -> &'static str {
        match self {
            Self::NeedsUser => "waiting for you",
            Self::Active => "in progress",
            Self::Failed => "not done",
            Self::Pending => "not started",
            Self::Done => "done",
            Self::NotRun => "not scheduled",
        }
    }

    /// Returns `2 of 5 done`, followed by the count of each other category that occurs in
    /// `categories`.
    pub(crate) fn format_counts(
        categories: impl Iterator<Item = Self> + Clone,
    ) -> Vec<(Self, String)> {
        let format_count =
            |category: Self| match categories.clone().filter(|&other| other == category).count() {
                done_count if category == Self::Done => {
                    Some((category, format!("{done_count} of {} done", categories.clone().count())))
                }
                0 => None,
                count => Some((category, format!("{count} {}", category.to_label()))),
            };
        Self::ALL.into_iter().filter_map(format_count).collect()
    }
}
