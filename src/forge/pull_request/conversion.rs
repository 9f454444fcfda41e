//! Converts a client's pull request to the model that the state machine stores.

use std::sync::LazyLock;

use regex::Regex;

use crate::forge::client::PullRequestDetails;
use crate::ids::BranchName;
use crate::model::PullRequest;
use crate::text;
use crate::unit::Unit;

const MAX_URL_CHARS: usize = 500;

static RELEASE_BRANCH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(changeset-release/|release-please-|release-plz-|releases?(/|$|-v?[0-9]))")
        .expect("the pattern is valid")
});
static RELEASE_TITLE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i-u)^(\w+\(release\)|release(\([\w./@-]*\))?!?:|chore(\([\w./@-]*\))?: (prepare )?release\b|(prepare )?release( v?\d|$)|version packages\b)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Leaves `approval_count` and `merge_blocker` empty, since they depend on reviews and branch rules.
pub(crate) fn convert_pull_request(details: &PullRequestDetails) -> PullRequest {
    let has_release_label = (details.labels.iter())
        .any(|label| label.starts_with("autorelease") || label.eq_ignore_ascii_case("release"));
    PullRequest {
        number: details.number,
        url: text::truncate_to_line(&details.url, MAX_URL_CHARS),
        state: details.state.clone(),
        is_release: has_release_label || is_release(&details.head_branch, &details.title),
        has_conflicts: details.has_conflicts,
        approval_count: 0,
        merge_blocker: None,
    }
}

/// Returns the number of the pull request in the unit's last snapshot.
pub(crate) fn get_pull_request_number(unit: &Unit) -> Option<u64> {
    Some(unit.get_snapshot()?.forge.pull_request.as_ref()?.number)
}

fn is_release(branch: &BranchName, title: &str) -> bool {
    RELEASE_BRANCH.is_match(branch.as_str()) || RELEASE_TITLE.is_match(title.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn release_is_detected_by_branch_or_title() {
        let detect_release = |branch, title| is_release(&BranchName::new(branch), title);
        for branch in ["release-please--branches--main", "changeset-release/main", "release/2"] {
            assert!(detect_release(branch, "Update"), "{branch}");
        }
        for title in [
            "chore(main): release 1.2.0",
            "chore: release",
            "chore(release): 3.1.0",
            "Release v2.0.0",
            "release: 0.4",
            "Version Packages",
        ] {
            assert!(detect_release("work", title), "{title}");
        }
        for title in ["Release the lock on error", "fix: release the file", "docs: release notes"] {
            assert!(!detect_release("plan/release/u1-release-lock", title), "{title}");
        }
    }
}
