//! Explains a refused connection, with the setting that allows it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::rules::{Destination, RefusalReason};
use crate::config::CONFIG_FILE_NAME;

/// The errors of a client that bypasses the proxy in a network namespace, which has no route and no
/// DNS server.
static NO_ROUTE_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        "(?i-u)network is unreachable|ENETUNREACH|EAI_AGAIN|temporary failure in name resolution",
    )
    .unwrap()
});
static CONNECTION_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i-u)refused|(?:failed|unable|not|n't) (?:to )?connect").unwrap()
});
static PORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)(?:localhost|127\.0\.0\.1|::1\]?|\bport)['":,= ]+(\d{2,5})\b"#).unwrap()
});

pub(super) fn describe_refusal(destination: &Destination, reason: RefusalReason) -> String {
    let (cause, setting) = match reason {
        RefusalReason::UnlistedHost => {
            ("is not on the allow-list", format!("hosts: [\"{}\"]", destination.host))
        }
        RefusalReason::LocalPort => {
            ("is on this machine", format!("ports: [{}]", destination.port))
        }
        RefusalReason::LinkLocalAddress => ("is a link-local address", "network: open".into()),
    };
    format!("the sandbox refused {destination}, which {cause}; {}", format_fix(&setting))
}

/// Explains the errors in `output` from connections that bypassed the proxy, and so failed inside
/// the network namespace. `list_closed_ports` returns the ports on which this machine has a server
/// that the child cannot reach.
pub(super) fn explain_direct_failures(
    output: &str,
    list_closed_ports: impl FnOnce() -> BTreeSet<u16>,
) -> Vec<String> {
    let mut hints = Vec::new();
    if CONNECTION_ERROR.is_match(output) {
        let numbers = PORT.captures_iter(output).filter_map(|captures| captures[1].parse().ok());
        let ports = &numbers.collect::<BTreeSet<u16>>() & &list_closed_ports();
        hints.extend(ports.iter().map(|port| {
            let fix = format_fix(&format!("ports: [{port}]"));
            format!("the sandbox hides this machine's server on port {port}; {fix}")
        }));
    }
    if NO_ROUTE_ERROR.is_match(output) {
        let fix = format_fix("network: open");
        hints.push(format!("the sandbox refuses connections that bypass `HTTPS_PROXY`; {fix}"));
    }
    hints
}

/// Parses the listening ports from `table`, which has the format of `/proc/net/tcp`.
pub(super) fn parse_listening_ports(table: &str) -> impl Iterator<Item = u16> {
    const LISTEN_STATE: &str = "0A";
    table.lines().filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, address, _, LISTEN_STATE, ..] => {
            u16::from_str_radix(address.split_once(':')?.1, 16).ok()
        }
        _ => None,
    })
}

fn format_fix(setting: &str) -> String {
    format!("to allow it, add `{setting}` under `sandbox` in {CONFIG_FILE_NAME}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connection_error_names_only_a_port_with_a_server() {
        let explain = |output| explain_direct_failures(output, || [22, 5432].into());
        for output in [
            "Error: connect ECONNREFUSED 127.0.0.1:5432",
            "connection to server at \"localhost\" (::1), port 5432 failed: Connection refused",
            "curl: (7) Failed to connect to localhost port 5432 after 0 ms",
            "Error 111 connecting to localhost:5432. Connection refused.",
        ] {
            assert!(matches!(&explain(output)[..], [hint] if hint.contains("`ports: [5432]`")));
        }
        for output in [
            "connect ECONNREFUSED 127.0.0.1:6379",
            "expected localhost:5432",
            "Connection refused\n  at test.js:22\n22 passed",
        ] {
            assert_eq!(explain(output), [""; 0], "{output}");
        }
    }

    #[test]
    fn only_listening_sockets_are_parsed() {
        let table = "  sl  local_address rem_address   st tx_queue\n\
                     0: 0100007F:1538 00000000:0000 0A 00000000:00000000\n\
                     1: 0100007F:9C40 0100007F:1538 01 00000000:00000000\n";
        assert_eq!(parse_listening_ports(table).collect::<Vec<_>>(), [5432]);
    }
}
