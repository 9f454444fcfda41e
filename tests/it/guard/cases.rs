//! Edits to test files, and the one kind of finding that each must produce.
//!
//! A file in `cases/` has source files, each under `=== path`, then `---`, then a case on each line:
//! `kind: edit ;; edit`. An edit is `old ~> new`, `add path text`, `mv path path` or `rm path`.

use std::collections::BTreeSet;
use std::fs::File;

use indexmap::IndexMap;

use crate::support::{CommandOutput, TestRepo};

type FileContents = IndexMap<String, String>;

macro_rules! define_case_tests {
    ($($test_name:ident: $file_name:literal,)*) => {$(
        #[test]
        fn $test_name() {
            run_case_file(include_str!(concat!("cases/", $file_name)), "\n");
        }
    )*};
}

define_case_tests! {
    csharp_edits_produce_expected_findings: "csharp.txt",
    go_edits_produce_expected_findings: "go.txt",
    javascript_edits_produce_expected_findings: "javascript.txt",
    jvm_edits_produce_expected_findings: "jvm.txt",
    php_edits_produce_expected_findings: "php.txt",
    python_edits_produce_expected_findings: "python.txt",
    ruby_edits_produce_expected_findings: "ruby.txt",
    runner_config_edits_produce_expected_findings: "runners.txt",
    rust_edits_produce_expected_findings: "rust.txt",
}

#[test]
fn crlf_line_endings_produce_the_same_findings() {
    run_case_file(include_str!("cases/python.txt"), "\r\n");
    run_case_file(include_str!("cases/csharp.txt"), "\r\n");
}

/// Every case is two commits of one history, so that one process checks them all.
fn run_case_file(text: &str, line_ending: &str) {
    let (sources, cases) = text.split_once("\n---\n").unwrap();
    let parse_file = |section: &str| {
        section
            .split_once('\n')
            .map(|(path, text)| (path.to_owned(), format!("{}\n", text.trim_end())))
    };
    let base: FileContents = sources.split("=== ").filter_map(parse_file).collect();
    let cases: Vec<_> = cases.lines().map(|case| case.split_once(": ").unwrap()).collect();
    let mut stream = format_fast_import_commit(&FileContents::new(), line_ending);
    for (_, edits) in &cases {
        stream += &(format_fast_import_commit(&base, line_ending)
            + &format_fast_import_commit(&apply_edits(base.clone(), edits), line_ending));
    }
    let repo = TestRepo::new();
    repo.write_file("../stream", stream);
    let stream = File::open(repo.root.join("stream")).unwrap();
    CommandOutput::from_command(
        repo.build_command("git").args(["fast-import", "--quiet"]).stdin(stream),
    )
    .assert_exit_code(0);

    let range = format!("main~{}..main", 2 * cases.len());
    let report = repo.run_shipctl(&["guard", "--each", &range, "--format", "json"]).parse_json();
    let commits = report["commits"].as_array().unwrap();
    assert_eq!(commits.len(), 2 * cases.len());
    let mut failures = Vec::new();
    for ((expected, edits), commit) in cases.iter().zip(commits.iter().skip(1).step_by(2)) {
        let findings = commit["lines"].as_array().unwrap();
        let kinds: BTreeSet<_> =
            findings.iter().map(|finding| finding["kind"].as_str().unwrap()).collect();
        if kinds != [*expected].into_iter().filter(|kind| *kind != "clean").collect() {
            failures.push(format!("{expected}: {edits}\n    gave {}", commit["lines"]));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn apply_edits(mut files: FileContents, edits: &str) -> FileContents {
    for edit in edits.replace("\\n", "\n").replace("\\t", "\t").split(" ;; ") {
        if let Some((old, new)) = edit.split_once(" ~>") {
            let text = files.values_mut().find(|text| text.contains(old));
            let text = text.unwrap_or_else(|| panic!("no file has {old:?}"));
            *text = text.replacen(old, new.strip_prefix(' ').unwrap_or(new), 1);
            continue;
        }
        match edit.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["add", path, text] => drop(files.insert(path.into(), format!("{text}\n"))),
            ["mv", from, to] => {
                drop(files.shift_remove(from).map(|text| files.insert(to.into(), text)).unwrap())
            }
            ["rm", path] => drop(files.shift_remove(path).unwrap()),
            _ => panic!("{edit:?} is not a valid edit"),
        }
    }
    files
}

fn format_fast_import_commit(files: &FileContents, line_ending: &str) -> String {
    let format_file = |(path, text): (&String, &String)| {
        let text = text.replace('\n', line_ending);
        format!("M 100644 inline {path}\ndata {}\n{text}\n", text.len())
    };
    let files: String = files.iter().map(format_file).collect();
    format!(
        "commit refs/heads/main\ncommitter Dev <dev@example.com> 0 +0000\ndata 0\ndeleteall\n{files}"
    )
}
