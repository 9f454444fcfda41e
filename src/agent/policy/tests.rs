use serde_json::json;

use super::*;
use crate::config::Config;

struct PolicyFixture {
    policy: ToolPolicy,
    workspace: tempfile::TempDir,
}

impl PolicyFixture {
    fn new(role: Role, yaml: &str) -> Self {
        let workspace = tempfile::tempdir().unwrap();
        let deny = Config::parse(yaml).unwrap().deny;
        let policy = ToolPolicy::new(role, workspace.path(), Some("docs/plan.md".into()), &deny);
        Self { policy: policy.unwrap(), workspace }
    }

    fn check_call(&self, tool: &str, tool_input: Value) -> Option<String> {
        self.policy.find_denial_reason(&ToolCall { tool_name: tool.into(), tool_input, cwd: None })
    }

    #[track_caller]
    fn assert_denied(&self, reason: &str, lines: &[&str]) {
        for line in lines {
            let denial = self.check_call("Bash", json!({"command": line}));
            assert!(
                denial.as_ref().is_some_and(|message| message.contains(reason)),
                "{line}: {denial:?}"
            );
        }
    }

    #[track_caller]
    fn assert_allowed(&self, lines: &[&str]) {
        for line in lines {
            assert_eq!(self.check_call("Bash", json!({"command": line})), None, "{line}");
        }
    }
}

#[test]
fn push_and_merge_are_denied_for_every_role_and_syntax() {
    for role in Role::ALL {
        let fixture = PolicyFixture::new(role, "");
        fixture.assert_denied(
            "pushes the branch",
            &[
                "git push",
                "cargo test && /usr/bin/git -C . -c a=b --no-pager push origin HEAD",
                "A=1 env -u B C=2 timeout -s KILL 30s git 'push' 2>&1 | tail",
                "bash -lc \"cd src; git push\"",
                "if true; then echo \"$(git push)\"; fi",
                "eval git push",
                "ls\r\ngit push\r\n",
            ],
        );
        fixture
            .assert_denied("all merging", &["git merge main", "git pull", "gh -R a/b pr merge 3"]);
    }
}

#[test]
fn commands_that_only_mention_denied_actions_are_allowed() {
    PolicyFixture::new(Role::Coding, "").assert_allowed(&[
        "git commit -m 'never git push'",
        "git commit -m push",
        "git stash push",
        "git merge-base main HEAD",
        "cat > notes.md <<'EOF'\ngit push\nrm docs/plan.md\nEOF",
        "grep -rn 'git merge' . # git push",
        "sed -n 1,20p docs/plan.md; cp docs/plan.md copy.md; wc < docs/plan.md",
        "cd sub && echo x > docs/plan.md",
        "",
        "echo 'unclosed",
    ]);
}

#[test]
fn plan_edit_is_denied_for_every_tool_and_path() {
    let fixture = PolicyFixture::new(Role::Coding, "");
    let root = fixture.workspace.path();
    std::fs::create_dir(root.join("docs")).unwrap();
    std::os::unix::fs::symlink("docs", root.join("link")).unwrap();
    fixture.assert_denied(
        "the plan belongs",
        &[
            "echo x >> ./docs/plan.md",
            "sed -i.bak s/a/b/ docs/plan.md",
            "cd docs && rm -f plan.md",
            "git mv link/plan.md old.md",
            "echo | tee -a \"$PWD/src/../docs/plan.md\"",
            "apply_patch <<'EOF'\n*** Begin Patch\n*** Delete File: docs/plan.md\n*** End Patch\nEOF",
        ],
    );
    let patch = "*** Begin Patch\n*** Update File: docs/plan.md\n@@\n-a\n+b\n*** End Patch";
    assert!(fixture.check_call("apply_patch", json!({"command": patch})).is_some());
    assert!(fixture.check_call("Write", json!({"file_path": root.join("docs/plan.md")})).is_some());
    assert!(fixture.check_call("edit", json!({"path": "docs/plan.md"})).is_some());
    assert_eq!(fixture.check_call("read", json!({"path": "docs/plan.md"})), None);
    assert_eq!(fixture.check_call("write", json!({"path": "docs/other.md"})), None);
}

#[test]
fn read_only_role_may_run_tests_but_not_edit_workspace() {
    for role in [Role::Review, Role::Explore, Role::Orchestrate] {
        let fixture = PolicyFixture::new(role, "");
        fixture.assert_denied(
            "only reads",
            &["echo x > a", "rm -r .", "git commit -am x", "git stash", "perl -pi -e s/a/b/ a"],
        );
        assert!(fixture.check_call("Edit", json!({"file_path": "a.rs"})).is_some());
        fixture.assert_allowed(&[
            "git diff main...HEAD 2>&1 | head",
            "git stash list",
            "cargo test >/dev/null 2>\"$TMPDIR/log\"",
            "cd \"$(mktemp -d)\" && touch probe.py",
            "make > >(tail)",
        ]);
    }
}

#[test]
fn user_rules_extend_builtin_rules() {
    let fixture = PolicyFixture::new(
        Role::Fix,
        "deny:
          - {run: kubectl delete, why: production is not yours}
          - {run: ./deploy*}
          - {edit: migrations}
          - {tool: web*}",
    );
    fixture.assert_denied("production is not yours", &["sudo kubectl -n prod delete pod a"]);
    fixture.assert_denied("settings forbid", &["./deploy.sh", "touch migrations/2/up.sql"]);
    fixture.assert_allowed(&["kubectl get pods", "echo kubectl delete", "cat migrations/1.sql"]);
    assert!(fixture.check_call("WebFetch", json!({})).is_some());
}

#[test]
fn invalid_deny_rule_is_rejected() {
    for rule in ["{why: no}", "{run: ' '}", "{run: a, tool: b}", "{tool: '[a'}"] {
        let deny = Config::parse(&format!("deny: [{rule}]")).unwrap().deny;
        assert!(ToolPolicy::validate_rules(&deny).is_err(), "{rule}");
    }
}
