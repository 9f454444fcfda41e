//! The composer in which a model selects the next action.

pub(super) mod allowed_actions;
mod decision;
pub(super) mod state;
mod turn;
