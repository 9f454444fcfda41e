//! Machine-readable output: GitHub Actions annotations and SARIF.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::finding::{FindingClass, GuardFinding};

/// Formats `finding` as a GitHub Actions workflow command.
pub(crate) fn format_github_annotation(finding: &GuardFinding) -> String {
    let level = match finding.class {
        _ if finding.exemption.is_some() => "notice",
        FindingClass::Removed => "error",
        FindingClass::Check => "warning",
    };
    let escape_data =
        |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let file = escape_data(&finding.file)
        .replace(':', "%3A")
        .replace(',', "%2C")
        .replace(char::is_control, "");
    format!(
        "::{level} file={file},line={},title=shipctl guard {}::{}",
        finding.line,
        finding.class,
        escape_data(&format_message(finding))
    )
}

/// Builds a SARIF 2.1.0 log. An exempted finding is a suppressed result.
pub(crate) fn format_sarif(findings: &[&GuardFinding]) -> Value {
    let kinds: BTreeSet<_> = findings.iter().map(|finding| finding.kind).collect();
    let rules: Vec<_> = kinds
        .iter()
        .map(|kind| json!({"id": kind, "help": {"text": kind.default_advice()}}))
        .collect();
    let to_result = |finding: &&GuardFinding| {
        let level = match finding.class {
            _ if finding.exemption.is_some() => "note",
            FindingClass::Removed => "error",
            FindingClass::Check => "warning",
        };
        let suppressions = finding
            .exemption
            .iter()
            .map(|_| json!({"kind": "external", "justification": finding.format_resolution()}));
        json!({
            "ruleId": finding.kind,
            "level": level,
            // Braces are placeholders in a message, and brackets are links.
            "message": {"text": format_message(finding).replace('{', "{{").replace('}', "}}").replace('[', "\\[").replace(']', "\\]")},
            "locations": [{"physicalLocation": {
                "artifactLocation": {"uri": encode_uri_path(&finding.file), "uriBaseId": "%SRCROOT%"},
                "region": {"startLine": finding.line},
            }}],
            "suppressions": suppressions.collect::<Vec<_>>(),
        })
    };
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "shipctl guard", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "results": findings.iter().map(to_result).collect::<Vec<_>>(),
        }],
    })
}

fn format_message(finding: &GuardFinding) -> String {
    format!("{}; {}", finding.format_description(), finding.format_resolution())
}

fn encode_uri_path(path: &str) -> String {
    let encode_segment = |name: &str| {
        url::form_urlencoded::byte_serialize(name.as_bytes())
            .collect::<String>()
            .replace('+', "%20")
    };
    path.split('/').map(encode_segment).collect::<Vec<_>>().join("/")
}
