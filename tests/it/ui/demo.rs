//! `shipctl demo`, outside any repository and with an empty home.

use std::fs;

use crate::support::{BINARY, CommandOutput, TestRepo};

#[test]
fn demo_checks_pass_and_suggested_commands_succeed() {
    let mut repo = TestRepo::new();
    let temp_directory = repo.root.join("a directory's name");
    fs::create_dir(&temp_directory).unwrap();
    repo.env.insert("TMPDIR".into(), temp_directory.clone().into());
    let output = CommandOutput::from_command(
        repo.build_command(BINARY).arg("demo").current_dir(&temp_directory),
    )
    .assert_exit_code(0);
    let (_, checks) = output.stdout.split_once("Verified from git and the ledger").unwrap();
    assert_eq!(checks.matches('✓').count(), 6, "{checks}");
    assert_eq!(fs::read_dir(repo.root.join("home")).unwrap().count(), 0);

    let (_, suggestions) = output.stdout.split_once("Inspect the result\n").unwrap();
    let (script, _) = suggestions.split_once("\n\n").unwrap();
    CommandOutput::from_command(
        repo.build_command("sh").args(["-ec", &format!("{script}\nsh check.sh\nsh index.sh")]),
    )
    .assert_exit_code(0)
    .assert_output_contains("removed tests/heading_test.sh")
    .assert_output_contains("ok tests/heading_test.sh")
    .assert_output_contains("- [Shipping While You Sleep](/shipping-while-you-sleep), 1 min");
}
