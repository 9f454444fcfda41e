//! Reads a branch's rules from its rulesets and its classic protection.
//!
//! Any of the three requests may be rejected. An unreadable rule still shows as a blocked pull request.

use serde::Deserialize;

use super::api::GithubApi;
use crate::forge::client::{BranchRules, ClientResult, ClientResultExt};
use crate::ids::BranchName;

#[derive(Deserialize)]
struct RulesetRule {
    #[serde(rename = "type")]
    kind: String,
    parameters: Option<RuleParameters>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RuleParameters {
    required_status_checks: Vec<RequiredCheck>,
    required_approving_review_count: usize,
    /// Set for a merge queue.
    merge_method: String,
}

#[derive(Deserialize)]
struct RequiredCheck {
    context: String,
}

#[derive(Deserialize)]
struct GithubBranch {
    protection: Option<ClassicProtection>,
}

#[derive(Deserialize)]
struct ClassicProtection {
    required_status_checks: Option<RequiredStatusChecks>,
    required_pull_request_reviews: Option<RuleParameters>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RequiredStatusChecks {
    contexts: Vec<String>,
    checks: Vec<RequiredCheck>,
}

pub(crate) fn read_branch_rules(api: &GithubApi, branch: &BranchName) -> ClientResult<BranchRules> {
    let mut rules = BranchRules::default();
    let ruleset_rules = api.list_items(&format!("rules/branches/{branch}"), &[]);
    for RulesetRule { kind, parameters } in ruleset_rules.ignore_rejection()?.unwrap_or_default() {
        let parameters = parameters.unwrap_or_default();
        // Only a ruleset reports a queue. Classic protection does not.
        rules.has_merge_queue |= kind == "merge_queue";
        rules.queue_rebases |= parameters.merge_method == "REBASE";
        add_requirements(
            &mut rules,
            parameters.required_status_checks,
            parameters.required_approving_review_count,
        );
    }
    if let Some(protection) = read_classic_protection(api, branch)? {
        let status_checks = protection.required_status_checks.unwrap_or_default();
        let reviews = protection.required_pull_request_reviews.unwrap_or_default();
        rules.required_checks.extend(status_checks.contexts);
        add_requirements(&mut rules, status_checks.checks, reviews.required_approving_review_count);
    }
    Ok(rules)
}

/// Only an administrator may read the protection route. The branch route shows the required checks to anyone.
fn read_classic_protection(
    api: &GithubApi,
    branch: &BranchName,
) -> ClientResult<Option<ClassicProtection>> {
    let protection = api.get_json(&format!("branches/{branch}/protection")).ignore_rejection()?;
    if protection.is_some() {
        return Ok(protection);
    }
    let details = api.get_json::<GithubBranch>(&format!("branches/{branch}")).ignore_rejection()?;
    Ok(details.and_then(|details| details.protection))
}

fn add_requirements(rules: &mut BranchRules, checks: Vec<RequiredCheck>, approval_count: usize) {
    rules.required_checks.extend(checks.into_iter().map(|check| check.context));
    rules.required_approval_count = rules.required_approval_count.max(approval_count);
}
