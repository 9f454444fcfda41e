//! `shipctl report`

use super::{CONTROL_SEQUENCES, build_question_script};
use crate::support::ProjectFixture;

#[test]
fn report_contains_run_and_escapes_agent_output() {
    let fixture = ProjectFixture::new(&["U1", "U2 U1", "U3 U2"]);
    let spec = "# Parts\n\n- **Code**: `src`\n\n1. Parts fit.\n";
    let test = "def test_old():\n    assert True\n";
    fixture.commit_files(
        "spec",
        &[("specs/parts.md", spec), ("src/a", ""), ("tests/test_old.py", test)],
    );
    let handoff = format!(
        r#"{{"deviations":[{{"from":"a list","to":"a map","why":"{CONTROL_SEQUENCES}"}}],
            "follow_ups":[{{"what":"Tidy the docs\u001b]0;","where":"docs"}}],
            "unproven":[{{"criterion":"It is quick","why":"No benchmark\u0007"}}]}}"#
    );
    fixture.script_agent(
        "U1",
        "coding",
        &[&format!("touch src/b; rm tests/*; handoff='{handoff}'")],
    );
    fixture.script_agent("U1", "fix", &["git checkout $SHIPCTL_BASE tests", "touch src/c"]);
    let finding = format!(
        r#"findings='{{"severity":"major","file":"</code>","message":"{CONTROL_SEQUENCES}"}}'"#
    );
    fixture.script_agent("U1", "review", &[&finding, ":"]);
    fixture.script_agent("U2", "coding", &[&build_question_script(CONTROL_SEQUENCES)]);
    fixture.run_plan(&[]).assert_exit_code(3);

    let path = fixture.run_shipctl(&["report"]).assert_exit_code(0).stdout;
    let html = std::fs::read_to_string(path.trim()).unwrap();
    for expected in [
        "shipctl reply U2",
        "<svg",
        "waiting for the user",
        "restored",
        "tests/test_old.py",
        "a map",
        "Tidy the docs",
        "It is quick",
        "specs/parts.md",
        "needs U2",
        "&lt;img src=x onerror=alert(1)&gt;",
    ] {
        assert!(html.contains(expected), "no {expected:?} in {html}");
    }
    assert_eq!(html.matches(">fixed<").count(), 2);
    assert_eq!(html.matches("<code").count(), html.matches("</code>").count());
    for forbidden in ["<img", "<script", "<link", "http:", "https:", "url(", "\x1b", "\u{202e}"] {
        assert!(!html.contains(forbidden), "{forbidden:?}");
    }
    assert_eq!(fixture.run_git(&["status", "--porcelain"]), "");
}

#[test]
fn report_errors_name_the_cause() {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture
        .run_shipctl(&["report"])
        .assert_exit_code(2)
        .assert_output_contains("no plan has been run");
    fixture.run_plan(&[]).assert_exit_code(0);
    fixture
        .run_shipctl(&["report", "gadget"])
        .assert_exit_code(2)
        .assert_output_contains("name one of widget");
    fixture
        .run_shipctl(&["report", "-o", "no/such.html"])
        .assert_exit_code(2)
        .assert_output_contains("cannot write no/such.html");
}
