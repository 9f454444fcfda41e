//! Resumes a run that version 0.1.0 left unfinished.
//!
//! `run-0.1.0.txt` is an archive of the run's files, each after a `-- path --` line. Its runner was
//! killed when the units were in these states:
//!
//! | Unit | State |
//! |---|---|
//! | U1 | Merged |
//! | U2 | Coding, with a reply in its inbox. The child then finished. |
//! | U3 | Coding. Its supervisor was then killed, so its work is only in its workspace. |
//! | U4 | Running the gates, which then passed on their second attempt |
//! | U5 | In review. The reviewer then approved. |
//! | U6 | Not started, because it depends on U2 |

use std::fs::File;

use sha2::{Digest, Sha256};

use crate::support::{CommandOutput, TestRepo};

fn restore_run() -> TestRepo {
    let repo = TestRepo::new();
    let digest = Sha256::digest(repo.path.join(".git").as_os_str().as_encoded_bytes());
    let repository_id: String = digest[..4].iter().map(|byte| format!("{byte:02x}")).collect();
    let archive = include_str!("run-0.1.0.txt")
        .replace("{root}", repo.root.to_str().unwrap())
        .replace("{repository_id}", &repository_id);
    for entry in archive.split("\n-- ").skip(1) {
        let (path, content) = entry.split_once(" --\n").unwrap();
        repo.write_file(repo.root.join(path), content);
    }
    // The archive has no empty directories, and git requires this one.
    let workspace = format!("home/.local/state/shipctl/repo-{repository_id}/units/widget/U3");
    std::fs::create_dir(repo.root.join(workspace).join("git/refs")).unwrap();
    let history = File::open(repo.root.join("history")).unwrap();
    CommandOutput::from_command(repo.build_command("git").arg("fast-import").stdin(history))
        .assert_exit_code(0);
    repo.run_git(&["reset", "-q", "--hard"]);
    let ledger = rusqlite::Connection::open(repo.path.join(".git/shipctl/ledger.db")).unwrap();
    ledger.execute_batch(&repo.read_file(repo.root.join("ledger.sql"))).unwrap();
    repo
}

#[test]
fn unfinished_run_of_0_1_0_is_completed() {
    let repo = restore_run();
    repo.run_shipctl(&["log", "U3"]).assert_exit_code(0).assert_output_contains("output of U3");
    repo.run_shipctl(&["resume"]).assert_exit_code(0);

    let files = repo.run_git(&["ls-tree", "--name-only", "main"]).replace('\n', " ");
    assert_eq!(files, "U1.txt U2.txt U3.txt U4.txt U5.txt U6.txt unsaved.txt widget.md");
    // No finished step is run again. U2 gets a fix round, because its child never read the reply.
    let mut calls: Vec<_> =
        repo.read_file(repo.root.join("agent/calls")).lines().map(String::from).collect();
    calls.sort();
    let expected_calls =
        ["U2 fix", "U2 review", "U3 coding", "U3 review", "U4 review", "U6 coding", "U6 review"];
    assert_eq!(calls, expected_calls);
    repo.run_shipctl(&["log", "U2"]).assert_output_contains("output of U2");
}
