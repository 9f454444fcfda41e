//! Takes a snapshot of a unit's branch, base, gates and merge permission.

use anyhow::Result;

use super::commit_rules::CommitRules;
use super::merge_detection;
use crate::config::{self, Config, Gate, detection};
use crate::error::error_with_hint;
use crate::git::Git;
use crate::ids::CommitId;
use crate::logging::LogError;
use crate::model::ForgeStatus;
use crate::unit::{BranchSnapshot, COMMIT_MESSAGE_GATE, MergePermission, MergePolicy, Unit};

/// The settings of the run that a snapshot depends on.
pub(crate) struct SnapshotSettings<'a> {
    /// The config that the run loaded. The file is read again for added gates and for `merge`.
    pub config: &'a Config,
    pub commit_rules: &'a CommitRules,
    /// The forge's pre-push hook, if it runs as a gate.
    pub pre_push_gate: Option<Gate>,
    /// The part of the merge policy that is the same for every unit.
    pub merge_policy: MergePolicy<'a>,
}

/// Reads the state of `unit` relative to `base_head`. Moves no ref.
pub(crate) fn take_snapshot(
    git: &Git,
    settings: SnapshotSettings,
    unit: &Unit,
    forge_status: ForgeStatus,
    base_head: CommitId,
) -> Result<BranchSnapshot> {
    let branch_head = match (git.find_branch_head(&unit.branch)?, unit.get_head()) {
        // The branch was deleted, perhaps after a manual merge.
        (None, Some(last_head)) => git.find_commit(last_head.as_str())?.map(|commit| commit.id),
        (branch_head, _) => branch_head,
    };
    let mut head = branch_head.clone().unwrap_or_else(|| base_head.clone());
    let mut merge_base = if branch_head.is_some() {
        find_merge_base(git, unit, &head, &base_head)?
    } else {
        base_head.clone()
    };
    let merge_evidence = merge_detection::find_merge_evidence(
        git,
        unit,
        &forge_status,
        branch_head.as_ref(),
        &merge_base,
        &base_head,
    )?;
    // A branch without commits of its own is treated as missing.
    let has_branch = branch_head.is_some() && (head != merge_base || merge_evidence.is_some());
    if !has_branch {
        (head, merge_base) = (base_head.clone(), base_head.clone());
    }
    let tree = git.read_commit(&head)?.tree;
    let (mut gates, mut new_gates) = collect_gates(git, settings.config, &head, &merge_base)?;
    let config = Config::load(git.root()).ok_or_log("reload the config");
    // A gate that the user added during the run applies immediately. Switching branches must not
    // remove a gate.
    if let Some(config) = config.as_ref().filter(|config| config.gates.is_some()) {
        let mut added_gates = detection::resolve_gates(git, config, &head)?;
        added_gates.retain(|gate| !gates.contains(gate));
        gates.extend(added_gates);
    }
    let is_empty = tree == git.read_commit(&merge_base)?.tree;
    if !is_empty && settings.config.commit_hooks {
        let mut hook_gates =
            settings.commit_rules.build_hook_gates(git, unit, &merge_base, &head)?;
        hook_gates.retain(|hook_gate| gates.iter().all(|gate| gate.name != hook_gate.name));
        // The message is the unit's own, so its rejection says nothing about the base.
        new_gates
            .extend(hook_gates.iter().filter(|gate| gate.name == COMMIT_MESSAGE_GATE).cloned());
        gates.extend(hook_gates);
    }
    gates.extend(settings.pre_push_gate);
    Ok(BranchSnapshot {
        is_empty,
        merge_permission: evaluate_merge_permission(
            git,
            settings.merge_policy,
            config.as_ref(),
            unit,
            &forge_status,
            &head,
            &merge_base,
        )?,
        unresolved_paths: Vec::new(),
        base_head,
        has_branch,
        head,
        tree,
        merge_base,
        merge_evidence,
        gates,
        new_gates,
        forge: forge_status,
    })
}

/// A rewritten base no longer contains the commit that the unit is based on, so the previous merge
/// base is kept.
fn find_merge_base(
    git: &Git,
    unit: &Unit,
    head: &CommitId,
    base_head: &CommitId,
) -> Result<CommitId> {
    if let Some(previous_base) = unit.get_snapshot().map(|snapshot| &snapshot.merge_base)
        && !git.is_ancestor(previous_base, base_head)?
        && git.is_ancestor(previous_base, head)?
    {
        return Ok(previous_base.clone());
    }
    git.find_merge_base(head, base_head)?.ok_or_else(|| {
        let cause = format!("{} shares no history with the base", unit.branch);
        error_with_hint(cause, "rename that branch, or fetch more history if this clone is shallow")
    })
}

/// Returns the gates that must pass, and the subset that only `head` has. A unit cannot remove a
/// detected gate by deleting the file that it was detected from.
fn collect_gates(
    git: &Git,
    config: &Config,
    head: &CommitId,
    merge_base: &CommitId,
) -> Result<(Vec<Gate>, Vec<Gate>)> {
    let mut gates = detection::resolve_gates(git, config, head)?;
    let base_gates = detection::resolve_gates(git, config, merge_base)?;
    let new_gates = gates.iter().filter(|gate| !base_gates.contains(gate)).cloned().collect();
    for gate in base_gates {
        if gates.iter().all(|existing| existing.name != gate.name) {
            gates.push(gate);
        }
    }
    Ok((gates, new_gates))
}

fn evaluate_merge_permission(
    git: &Git,
    policy: MergePolicy,
    config: Option<&Config>,
    unit: &Unit,
    forge_status: &ForgeStatus,
    head: &CommitId,
    merge_base: &CommitId,
) -> Result<MergePermission> {
    let Some(config) = config else {
        return Ok(MergePermission::User(format!("{} cannot be read", config::CONFIG_FILE_NAME)));
    };
    let files = list_privileged_files(config);
    let files: Vec<_> = files.iter().map(String::as_str).collect();
    Ok(MergePolicy {
        config_actor: config.merge,
        is_release: forge_status
            .pull_request
            .as_ref()
            .is_some_and(|pull_request| pull_request.is_release),
        changed_settings_file: git.find_first_changed_path([head, merge_base], &files)?,
        is_unplanned: policy.from_file && unit.is_created_by_orchestrator,
        ..policy
    }
    .resolve_permission())
}

/// Lists the files that control the runner: the config file and the scripts that it names.
fn list_privileged_files(config: &Config) -> Vec<String> {
    let notify = config.notify.as_deref().and_then(shlex::split).unwrap_or_default();
    let commands = config.agents.values().filter_map(|agent| agent.command.as_ref());
    let arguments = commands.flat_map(|command| command.iter().take(2)).chain(&notify);
    let is_repository_path = |path: &&str| {
        !path.contains('\n')
            && path.split('/').all(|component| !matches!(component, "" | "." | ".."))
    };
    let scripts =
        arguments.map(|argument| argument.trim_start_matches("./")).filter(is_repository_path);
    [config::CONFIG_FILE_NAME].into_iter().chain(scripts).map(str::to_owned).collect()
}
