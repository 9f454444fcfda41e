//! Tests of pushes, pull request descriptions and comments.

use super::fake::{InjectedFault, TOKEN};
use super::{GithubFixture, REVIEW_WITH_ONE_FINDING, write_executable};

const BRANCH: &str = "plan/widget/u1-part-1";
const HANDOFF: &str = r#"echo U1 >U1.txt; handoff='{
    "deviations":[{"from":"a list","to":"a map","why":"lookups"}],
    "follow_ups":[{"what":"Evict old keys","where":"store"}],
    "unproven":[{"criterion":"Survives a restart","why":"no harness"}]}'"#;

#[test]
fn unit_is_pushed_reviewed_fixed_merged_and_handed_off() {
    let mut fixture = GithubFixture::new(&["U1", "U2 U1"]).with_issue(40);
    fixture.lock_state().issues.push(40);
    fixture.project.set_config("gates", serde_json::json!({"test": "test -f U1.txt"}));
    fixture.script_agent("U1", "coding", &[HANDOFF]);
    fixture.script_agent("U1", "review", &REVIEW_WITH_ONE_FINDING);
    fixture.script_agent("U1", "fix", &["echo limit >>U1.txt"]);
    fixture.run_plan(&[]).assert_exit_code(0);

    let state = fixture.lock_state();
    assert_eq!(state.list_base_messages(), ["feat: build U1", "feat: build U2"]);
    assert_eq!(fixture.list_landed_messages(), [""; 0], "the user's checkout is unchanged");
    let (pull_request, reviews) = (&state.pull_requests[0], &state.reviews);
    assert_eq!((state.pull_requests.len(), pull_request.head.as_str()), (2, BRANCH));
    let head = state.get_pull_request_head(pull_request);
    let first_head = state.run_git(&["rev-parse", &format!("{head}^")]);
    assert_eq!([&reviews[0].commit, &reviews[1].commit], [&first_head, &head]);
    let texts = [&pull_request.body, &reviews[0].body]
        .into_iter()
        .chain(state.comments.iter().take(2).map(|comment| &comment.body));
    let texts = texts.cloned().collect::<Vec<_>>().join("\n\n=====\n\n");
    let id_pattern = regex::Regex::new("[0-9a-f]{16,}").unwrap();
    insta::assert_snapshot!(id_pattern.replace_all(&texts, "ID"));
    let issue_numbers: Vec<_> = state.comments.iter().map(|comment| comment.issue_number).collect();
    assert_eq!(issue_numbers, [1, 40, 2]);
    assert!(fixture.get_call("U2", "coding", 1).workspace_entries.contains(&"U1.txt".into()));
}

#[test]
fn unit_is_not_done_until_handoff_is_posted() {
    let fixture = GithubFixture::new(&["U1", "U2 U1"]).with_issue(40);
    fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains("cannot comment on #40");
    assert_eq!([fixture.get_state("U1"), fixture.get_state("U2")], ["blocked", "pending"]);
    fixture.lock_state().issues.push(40);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.lock_state().find_own_comments(40, "Handoff").len(), 1);
    assert_eq!(fixture.lock_state().count_requests("PUT /merge"), 2);
}

#[test]
fn clone_without_ledger_detects_merged_units() {
    let fixture = GithubFixture::new(&["U1", "U2 U1"]);
    fixture.run_plan(&["--unit", "U1"]).assert_exit_code(0);
    fixture.lock_state().run_git(&["branch", "-D", BRANCH]);
    fixture.lock_state().push_commit("main", "U1.txt", "changed since");
    let mut other_machine = fixture;
    let clone = other_machine.root.join("elsewhere");
    other_machine.run_git(&[
        "clone",
        "-q",
        "-c",
        "user.name=Dev",
        "-c",
        "user.email=dev@example.com",
        "../origin.git",
        "../elsewhere",
    ]);
    std::fs::copy(other_machine.path.join(".shipctl.yml"), clone.join(".shipctl.yml")).unwrap();
    other_machine.project.repo.path = clone;
    other_machine.run_plan(&[]).assert_exit_code(0);
    assert_eq!(other_machine.list_calls(), ["U1 coding", "U1 review", "U2 coding", "U2 review"]);
    assert_eq!(other_machine.lock_state().find_own_comments(1, "Handoff").len(), 1);
}

#[test]
fn commit_pushed_by_user_is_preserved() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.script_agent("U1", "review", &REVIEW_WITH_ONE_FINDING);
    fixture.script_agent("U1", "fix", &["echo limit >>U1.txt"]);
    // Pushes after the snapshot that precedes the second push, so that only the lease protects the
    // commit.
    let mut listing_count = 0;
    fixture.server.inject_faults(move |request, state| {
        listing_count +=
            usize::from(request.matches_route("GET /pulls") && !state.reviews.is_empty());
        if request.matches_route("GET /pulls") && listing_count == 1 {
            state.push_commit(BRANCH, "upstream.txt", "upstream");
        }
        InjectedFault::None
    });
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.lock_state().read_file("main", "upstream.txt").as_deref(), Some("upstream"));
    assert_eq!(fixture.lock_state().read_file("main", "U1.txt").as_deref(), Some("U1\nlimit"));
    assert!(fixture.get_call("U1", "review", 2).workspace_entries.contains(&"upstream.txt".into()));
}

#[test]
fn pre_push_hook_runs_on_unit_tree_without_token() {
    let fixture = GithubFixture::new(&["U1"]);
    let log = fixture.script_directory.join("hook");
    let hook = format!(
        "read ref head rest; echo \"$1 $ref $head $GH_TOKEN\" >>{}\n\
         if [ -e U1.txt ] && ! git diff origin/main | grep -q tidy; then echo untidy; exit 1; fi",
        log.display()
    );
    write_executable(&fixture.path.join(".git/hooks/pre-push"), &hook);
    fixture.script_agent("U1", "fix", &["echo tidy >U1.txt"]);
    fixture.run_plan(&[]).assert_exit_code(0).assert_output_contains("the pre-push hook is a gate");
    assert!(fixture.get_call("U1", "fix", 1).prompt.contains("untidy"));
    let (log, state) = (std::fs::read_to_string(log).unwrap(), fixture.lock_state());
    let head = state.get_pull_request_head(&state.pull_requests[0]);
    assert_eq!(log.lines().last().unwrap(), format!("origin refs/heads/{BRANCH} {head} "));
    assert_eq!(state.reviews.len(), 1);
}

#[test]
fn guard_hook_passes_as_gate() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.run_shipctl(&["hook", "install"]).assert_exit_code(0);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert!(fixture.lock_state().pull_requests[0].body.contains("`pre-push` passed"));
}

#[test]
#[ignore = "needs git-lfs; .ci/github runs it"]
fn lfs_objects_are_uploaded_with_push() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.run_git(&["lfs", "install"]);
    fixture.run_git(&["lfs", "track", "*.bin"]);
    fixture.commit_to_base(&[]);
    fixture.script_agent("U1", "coding", &["echo large >U1.bin"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    let pointer = fixture.lock_state().read_file("main", "U1.bin").unwrap();
    let id = &pointer.split_once("oid sha256:").expect("it is stored in LFS").1[..64];
    let object = format!("origin.git/lfs/objects/{}/{}/{id}", &id[..2], &id[2..4]);
    assert_eq!(std::fs::read_to_string(fixture.root.join(object)).unwrap(), "large\n");
}

#[test]
fn rejected_push_ends_unit_with_reason() {
    let fixture = GithubFixture::new(&["U1"]);
    write_executable(
        &fixture.root.join("origin.git/hooks/pre-receive"),
        "echo GH013: a secret; exit 1",
    );
    fixture.run_plan(&[]).assert_exit_code(1).assert_output_contains("GH013: a secret");
    assert_eq!(fixture.get_state("U1"), "refused");
}

#[test]
fn agent_text_is_truncated_and_sanitized() {
    let fixture = GithubFixture::new(&["U1"]);
    let text = format!(
        r#"text="@acme/all Closes #7 <!-- shipctl:end-about --> {TOKEN} $(yes é | head -70000 | tr -d '\n')""#
    );
    let coding = r#"echo U1 >U1.txt; result="{\"title\":\"fixes #7 for @writer\",\"description\":\"$text\",\"handoff\":{\"follow_ups\":[{\"what\":\"$text\",\"where\":\"x\"}]}}""#;
    let review = r#"result="{\"verdict\":\"approve\",\"summary\":\"$text\",\"findings\":[]}""#;
    fixture.script_agent("U1", "coding", &[&format!("{text}\n{coding}")]);
    fixture.script_agent("U1", "review", &[&format!("{text}\n{review}")]);
    fixture.run_plan(&[]).assert_exit_code(0);
    let state = fixture.lock_state();
    assert_eq!(state.list_base_messages(), ["fixes issue #7 for `@writer`"]);
    for body in [&state.pull_requests[0].body, &state.reviews[0].body, &state.comments[0].body] {
        assert!(body.contains("Closes issue #7") && body.contains("éé"), "{body}");
        assert!(!body.contains("@acme") && !body.contains(TOKEN));
    }
    assert_eq!(state.pull_requests[0].body.matches("<!-- shipctl:end-about").count(), 1);
    assert!(state.pull_requests[0].body.contains("## Test guard"));
}

#[test]
fn adopted_pull_request_keeps_title_and_description() {
    let fixture = GithubFixture::new(&["U1"]);
    {
        let mut state = fixture.lock_state();
        state.push_commit("topic#1", "upstream.txt", "upstream");
        state.open_pull_request("topic#1", "Add their file", "Because they need it.");
        state.add_comment(1, "writer", "Old chatter.");
        state.open_pull_request("main", "From a fork", "").from_fork = true;
        state.open_pull_request("topic#1", "From a fork that is gone", "").fork_deleted = true;
    }
    fixture
        .run_shipctl(&["run", "--pr", "3"])
        .assert_exit_code(2)
        .assert_output_contains("comes from a fork");
    fixture
        .run_shipctl(&["run", "--pr", "2"])
        .assert_exit_code(2)
        .assert_output_contains("comes from a fork");
    fixture
        .run_shipctl(&["run", "--pr", "9"])
        .assert_exit_code(2)
        .assert_output_contains("cannot read pull request #9");
    fixture.run_shipctl(&["run", "--pr", "1"]).assert_exit_code(3);
    assert_eq!(fixture.list_calls(), ["U1 review"]);
    assert!(fixture.get_call("U1", "review", 1).prompt.contains("Because they need it."));
    fixture.run_shipctl(&["merge", "U1"]).assert_exit_code(0);
    let state = fixture.lock_state();
    assert_eq!(state.list_base_messages(), ["Add their file"]);
    assert!(state.pull_requests[0].body.starts_with("Because they need it.\n\n<!-- shipctl:proof"));
    assert_eq!(state.count_requests("POST /pulls"), 0);
}

#[test]
fn integration_opens_one_pull_request_with_summary() {
    let fixture = GithubFixture::new(&["U1", "U2 U1"]).without_merge_permission();
    fixture
        .run_plan(&["--integrate"])
        .assert_exit_code(3)
        .assert_output_contains("/acme/app/pull/1");
    fixture.run_plan(&["--integrate"]).assert_exit_code(3);
    {
        let mut state = fixture.lock_state();
        let [pull_request] = &state.pull_requests[..] else {
            panic!("expected exactly one pull request")
        };
        assert_eq!(
            (pull_request.head.as_str(), pull_request.title.as_str()),
            ("plan/widget/all", "Widget")
        );
        assert!(pull_request.body.contains("**U2**: feat: build U2"), "{}", pull_request.body);
        assert_eq!(state.list_base_messages(), [""; 0]);
        state.merge_pull_request(1, "squash", "Widget");
    }
    fixture.run_plan(&["--integrate"]).assert_exit_code(0);
    assert_eq!(fixture.lock_state().count_requests("POST /pulls"), 1);
}

#[test]
fn secret_in_an_earlier_commit_is_not_pushed() {
    let secret = "dummy-token-0123456789";
    for (script, location) in [
        (format!("echo {secret} >shop.conf; commit; rm shop.conf; touch a"), "shop.conf in commit"),
        (format!("touch a; commit {secret}"), "the message of commit"),
    ] {
        let mut fixture = GithubFixture::new(&["U1"]);
        fixture.write_file(".env", format!("SHOP_TOKEN={secret}\n"));
        fixture.project.set_config("copy", serde_json::json!([".env"]));
        fixture.script_agent("U1", "coding", &[&script]);
        let output = fixture.run_plan(&[]).assert_exit_code(3).assert_output_contains(location);
        assert!(!(output.stdout + &output.stderr).contains(secret));
        assert!(fixture.lock_state().read_file(BRANCH, "a").is_none());
    }
}

#[test]
fn oversized_file_is_removed_from_history_before_the_push() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.run_git(&["config", "format.signOff", "true"]);
    fixture.script_agent("U1", "coding", &["head -c 105000000 /dev/zero >dump.bin; touch a"]);
    fixture.script_agent("U1", "fix", &["rm dump.bin"]);
    fixture.run_plan(&[]).assert_exit_code(0).assert_output_contains("cannot be pushed");
    assert_eq!(fixture.run_git(&["log", "--oneline", BRANCH, "--", "dump.bin"]), "");
    let landed_message = fixture.run_git(&["log", "-1", "--format=%B", "origin/main"]);
    assert!(landed_message.contains("Signed-off-by: Dev <"), "{landed_message}");
}
