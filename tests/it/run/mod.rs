//! `shipctl run` and the commands that control a run, on the local forge.

mod baseline;
mod branches;
mod commands;
mod commit_rules;
mod conflicts;
mod dirty_workspaces;
mod flow;
mod gates;
mod landing;
mod merge;
mod orchestrator;
mod plans;
mod preflight;
mod prompts;
mod repositories;
