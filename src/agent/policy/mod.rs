//! The policy that allows or denies each tool call.
//!
//! It only inspects what a call declares, so it prevents mistakes and explains them to the model.
//! The sandbox is the security boundary.

mod action;
pub(crate) mod hook;
mod paths;
mod shell;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;
use serde_json::Value;

use self::action::ToolAction;
use self::paths::ToolLocation;
use crate::config::{DenyRule, PathPatterns};
use crate::ids::Role;

/// Each built-in rule with the reason shown to the model. The first match applies.
const BUILTIN_RULES: [(DenyPredicate, &str); 4] = [
    (is_push, "shipctl pushes the branch itself, once the work has passed its gates"),
    (is_merge, "shipctl does all merging, and rebases this branch when its base moves"),
    (is_plan_edit, "the plan belongs to its author; put what differs from it in your result"),
    (is_read_only_violation, "this role only reads; say in your result what should change"),
];

type DenyPredicate = fn(&ToolPolicy, &ToolAction) -> bool;

/// A tool call, in the format that the agents pass to their hooks.
#[derive(Debug, Deserialize)]
pub(crate) struct ToolCall {
    pub tool_name: String,
    #[serde(default)]
    pub tool_input: Value,
    pub cwd: Option<PathBuf>,
}

/// The rules for one child.
pub(crate) struct ToolPolicy {
    role: Role,
    workspace: PathBuf,
    plan_file: Option<String>,
    user_rules: Vec<CompiledDenyRule>,
}

/// A user's `deny` rule with its globs compiled.
struct CompiledDenyRule {
    target: RuleTarget,
    reason: String,
}

enum RuleTarget {
    Tool(GlobMatcher),
    Run(Vec<GlobMatcher>),
    Edit(PathPatterns),
}

impl ToolPolicy {
    pub(crate) fn new(
        role: Role,
        workspace: &Path,
        plan_file: Option<String>,
        deny: &[DenyRule],
    ) -> Result<Self> {
        let user_rules = deny.iter().map(CompiledDenyRule::new).collect::<Result<_>>()?;
        Ok(Self { role, workspace: paths::normalize_path(workspace), plan_file, user_rules })
    }

    /// Fails if a rule in `deny` is invalid.
    pub(crate) fn validate_rules(deny: &[DenyRule]) -> Result<()> {
        deny.iter().try_for_each(|rule| CompiledDenyRule::new(rule).map(drop))
    }

    /// Returns the reason why `call` is denied, or `None` if it is allowed.
    pub(crate) fn find_denial_reason(&self, call: &ToolCall) -> Option<String> {
        let cwd = call.cwd.as_ref().unwrap_or(&self.workspace);
        let actions = call
            .collect_actions(ToolLocation { workspace: &self.workspace, cwd: Some(cwd.clone()) });
        let denial = actions.iter().find_map(|action| {
            let builtin_reason = BUILTIN_RULES
                .iter()
                .find(|(is_denied, _)| is_denied(self, action))
                .map(|row| row.1);
            let find_user_reason = || {
                self.user_rules
                    .iter()
                    .find(|rule| rule.matches_action(action))
                    .map(|rule| &*rule.reason)
            };
            Some((action, builtin_reason.or_else(find_user_reason)?))
        });
        // The call's arguments are not logged, because they may contain secrets.
        let Some((action, reason)) = denial else {
            tracing::debug!(tool = call.tool_name, "the policy allowed a tool call");
            return None;
        };
        tracing::debug!(tool = call.tool_name, reason, "the policy denied a tool call");
        Some(format!("{} is refused: {reason}", action.describe_action()))
    }
}

fn is_push(_: &ToolPolicy, action: &ToolAction) -> bool {
    ["git push", "git send-pack", "git subtree push", "git lfs push", "gh pr create"]
        .iter()
        .any(|command_line| action.has_command_prefix(command_line))
}

fn is_merge(_: &ToolPolicy, action: &ToolAction) -> bool {
    ["git merge", "git pull", "gh pr merge", "glab mr merge"]
        .iter()
        .any(|command_line| action.has_command_prefix(command_line))
}

fn is_plan_edit(policy: &ToolPolicy, action: &ToolAction) -> bool {
    matches!(action, ToolAction::Edit(path) if Some(path) == policy.plan_file.as_ref())
}

fn is_read_only_violation(policy: &ToolPolicy, action: &ToolAction) -> bool {
    const GIT_WRITE_SUBCOMMANDS: &str = "add am apply checkout cherry-pick clean commit mv rebase reset \
                              restore revert rm stash switch update-ref";
    let is_read_only_command = ["git stash list", "git stash show", "git apply --check"]
        .iter()
        .any(|command_line| action.has_command_prefix(command_line));
    let is_git_write = GIT_WRITE_SUBCOMMANDS
        .split(' ')
        .any(|subcommand| action.has_command_prefix(&format!("git {subcommand}")));
    !policy.role.is_writer()
        && (matches!(action, ToolAction::Edit(_)) || is_git_write && !is_read_only_command)
}

impl ToolCall {
    /// Tool names differ between agents, but argument names are mostly the same.
    fn collect_actions(&self, location: ToolLocation) -> Vec<ToolAction> {
        let get_field = |name: &str| self.tool_input[name].as_str();
        let command = get_field("command").unwrap_or_default();
        let mut actions = vec![ToolAction::Tool(self.tool_name.clone())];
        match self.tool_name.to_lowercase().as_str() {
            "bash" | "powershell" => actions.extend(shell::collect_actions(command, location)),
            "apply_patch" => actions.extend(location.collect_patch_edits(command)),
            "edit" | "multiedit" | "write" | "notebookedit" => {
                let paths =
                    ["file_path", "notebook_path", "path"].into_iter().filter_map(get_field);
                actions.extend(paths.filter_map(|path| location.to_edit_action(path)));
            }
            _ => {}
        }
        actions
    }
}

impl CompiledDenyRule {
    fn new(rule: &DenyRule) -> Result<Self> {
        let compile_glob = |word: &str| {
            let glob = GlobBuilder::new(word).case_insensitive(true).build();
            anyhow::Ok(glob.context("a `deny` rule has an invalid glob")?.compile_matcher())
        };
        let [run, edit, tool] = [&rule.command_pattern, &rule.path_glob, &rule.tool_glob]
            .map(|text| text.as_deref().map(str::trim).filter(|text| !text.is_empty()));
        let target = match (run, edit, tool) {
            (Some(command_line), None, None) => {
                let mut argv: Vec<_> = command_line.split_whitespace().collect();
                argv[0] = paths::get_file_name(argv[0]);
                RuleTarget::Run(argv.into_iter().map(compile_glob).collect::<Result<_>>()?)
            }
            (None, Some(path), None) => RuleTarget::Edit(PathPatterns::new(&[path])?),
            (None, None, Some(name)) => RuleTarget::Tool(compile_glob(name)?),
            _ => bail!("a `deny` rule needs exactly one of `run`, `edit` and `tool`"),
        };
        let reason =
            rule.reason.clone().unwrap_or_else(|| "this project's settings forbid it".into());
        Ok(Self { target, reason })
    }

    fn matches_action(&self, action: &ToolAction) -> bool {
        match (&self.target, action) {
            (RuleTarget::Tool(glob), ToolAction::Tool(name)) => glob.is_match(name),
            (RuleTarget::Edit(globs), ToolAction::Edit(path)) => globs.matches(path),
            // Options may appear between the matched arguments, as in `kubectl -n prod delete`.
            (RuleTarget::Run(globs), ToolAction::Run(argv)) => {
                let mut arguments = argv[1..].iter();
                globs[0].is_match(&argv[0])
                    && globs[1..].iter().all(|glob| arguments.any(|word| glob.is_match(word)))
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests;
