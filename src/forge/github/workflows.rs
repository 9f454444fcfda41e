//! Determines from a commit's workflow files whether a check will run for it.

use anyhow::Result;
use yaml_serde::Value;

use crate::forge::client::CheckExpectation;
use crate::git::Git;
use crate::ids::{BranchName, CommitId};
use crate::logging::LogError;
use crate::text;

const WORKFLOW_DIRECTORY: &str = ".github/workflows";

pub(crate) fn read_check_expectation(
    git: &Git,
    head: &CommitId,
    base: &BranchName,
) -> Result<CheckExpectation> {
    let mut strongest = CheckExpectation::None;
    for entry in git.list_tree(head, WORKFLOW_DIRECTORY)? {
        if entry.name.ends_with(".yml") || entry.name.ends_with(".yaml") {
            let yaml = git
                .read_blob(head, &format!("{WORKFLOW_DIRECTORY}/{}", entry.name))?
                .unwrap_or_default();
            strongest =
                strongest.max(parse_check_expectation(&String::from_utf8_lossy(&yaml), base));
        }
    }
    Ok(strongest)
}

fn parse_check_expectation(yaml: &str, base: &BranchName) -> CheckExpectation {
    let workflow = yaml_serde::from_str::<Value>(&text::normalize_text(yaml));
    let Some(workflow) = workflow.ok_or_log("parse a workflow file") else {
        return CheckExpectation::Possible;
    };
    let triggers = &workflow["on"];
    let expectation_for_event = |event: &str| match triggers.get(event) {
        None if contains_string(triggers, event) => CheckExpectation::Certain,
        None => CheckExpectation::None,
        Some(filters) => {
            let filter_matches = |(name, value): (&Value, &Value)| match name.as_str() {
                Some("branches") => event != "push" && contains_string(value, base.as_str()),
                Some("types") => {
                    contains_string(value, "opened") && contains_string(value, "synchronize")
                }
                _ => false,
            };
            let all_match = filters.as_mapping().into_iter().flatten().all(filter_matches);
            if all_match { CheckExpectation::Certain } else { CheckExpectation::Possible }
        }
    };
    expectation_for_event("push").max(expectation_for_event("pull_request"))
}

/// Whether `value` is the string `expected`, or a list that contains it.
fn contains_string(value: &Value, expected: &str) -> bool {
    let is_expected = |value: &Value| value.as_str() == Some(expected);
    is_expected(value) || value.as_sequence().is_some_and(|list| list.iter().any(is_expected))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unfiltered_trigger_is_certain() {
        for (yaml, expected) in [
            ("on: push", CheckExpectation::Certain),
            ("on: [release, pull_request]", CheckExpectation::Certain),
            ("on:\n  pull_request:\n", CheckExpectation::Certain),
            ("on: {pull_request: {branches: [main]}}", CheckExpectation::Certain),
            ("on: {pull_request: {paths: [src/**]}}", CheckExpectation::Possible),
            ("on: {pull_request: {types: [labeled]}}", CheckExpectation::Possible),
            ("on: {push: {branches: [main]}}", CheckExpectation::Possible),
            ("on: [", CheckExpectation::Possible),
            ("on: {schedule: []}", CheckExpectation::None),
        ] {
            assert_eq!(parse_check_expectation(yaml, &BranchName::new("main")), expected, "{yaml}");
        }
    }
}
