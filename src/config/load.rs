//! Reads and validates `.shipctl.yml`, and attaches a hint to each error.

use std::net::IpAddr;
use std::path::Path;

use anyhow::Result;

use super::model::Config;
use crate::error::error_with_hint;
use crate::text;

pub(crate) const CONFIG_FILE_NAME: &str = ".shipctl.yml";
const MAX_CONFIG_BYTES: u64 = 1_000_000;

impl Config {
    /// Loads the config of the checkout at `root`. Returns the defaults if it has no config file.
    /// The privileged settings may be untrusted; see `load_trusted`.
    pub fn load(root: &Path) -> Result<Self> {
        let path = root.join(CONFIG_FILE_NAME);
        if path.symlink_metadata().is_err() {
            return Ok(Self::default());
        }
        Self::parse(&text::read_utf8_file(&path, MAX_CONFIG_BYTES)?)
    }

    pub fn parse(yaml: &str) -> Result<Self> {
        // Text copied from a web page has no-break spaces, which YAML does not treat as whitespace.
        let yaml = text::normalize_text(yaml).replace('\u{a0}', " ");
        let to_config_error = |error: yaml_serde::Error| {
            let cause = error.to_string();
            let line = error
                .location()
                .and_then(|location| yaml.lines().nth(location.line().saturating_sub(1)));
            let hint = suggest_spelling(&cause)
                .unwrap_or_else(|| select_syntax_hint(&cause, line.unwrap_or_default()).into());
            error_with_hint(format!("{CONFIG_FILE_NAME}: {cause}"), hint)
        };
        // Parsing as a `Value` rejects duplicate keys. A typed map would silently keep the last
        // value.
        yaml_serde::from_str::<yaml_serde::Value>(&yaml).map_err(to_config_error)?;
        let config: Self =
            yaml_serde::from_str::<Option<_>>(&yaml).map_err(to_config_error)?.unwrap_or_default();
        match config.find_invalid_value() {
            Some((cause, hint)) => {
                Err(error_with_hint(format!("{CONFIG_FILE_NAME}: {cause}"), hint))
            }
            None => Ok(config),
        }
    }

    /// Returns a message and a hint for the first value that has the right type but is invalid.
    fn find_invalid_value(&self) -> Option<(String, &'static str)> {
        let is_blank = |command: &String| command.trim().is_empty();
        if let Some((name, _)) = self.gates.iter().flatten().find(|(_, command)| is_blank(command))
        {
            let cause = format!("the gate `{name}` has no command, so it could never fail");
            return Some((cause, "give it a shell command, or remove it"));
        }
        if let Some((name, _)) =
            self.services.iter().find(|(_, service)| is_blank(&service.run_command))
        {
            let cause = format!("the service `{name}` has no `run` command");
            return Some((cause, "give it the shell command that starts it, or remove it"));
        }
        if self.sandbox.ports.contains(&0) {
            return Some(("`sandbox.ports` has port 0".into(), "write a port from 1 to 65535"));
        }
        let host = self.sandbox.hosts.iter().find(|host| !is_host_pattern(host))?;
        Some((
            format!("`sandbox.hosts` has `{host}`, which is not a host name"),
            "write it like `api.example.com` or `'*.example.com'`, with no scheme, port or path",
        ))
    }
}

/// Whether `pattern` is an IP address, or a host name with an optional `*.` prefix.
fn is_host_pattern(pattern: &str) -> bool {
    let name = pattern.strip_prefix("*.").unwrap_or(pattern);
    pattern.parse::<IpAddr>().is_ok() || (!name.contains('*') && url::Host::parse(name).is_ok())
}

fn select_syntax_hint(cause: &str, line: &str) -> &'static str {
    let hints = [
        ("duplicate", "give each name once"),
        ("expected a sequence", "write a list, even for one value: `[value]`"),
        (
            "expected struct ServiceConfig",
            "write it like `db: {run: ./start-db.sh, ready: pg_isready}`",
        ),
        ("missing field `run`", "add `run`, the shell command that starts the service"),
        ("expected u16", "write a port from 1 to 65535, without quotes"),
        ("expected a map", "give each entry a name, as in `gates: {test: npm test}`"),
        ("expected a duration", "give a unit, as in `90m` or `4h`"),
        ("expected a boolean", "write `true` or `false`"),
        ("nonzero", "write a whole number from 1, without quotes"),
        ("expected u", "write a whole number, without quotes"),
        ("expected f64", "write a plain number, without quotes or a currency sign"),
        ("expected struct", "write `key: value`, with a plain colon and a space after it"),
    ];
    match line.trim_start_matches(' ').chars().next() {
        Some('\t') => "indent with spaces, since YAML does not allow tabs",
        Some('`') => "remove the markdown fence around the settings",
        _ => hints
            .iter()
            .find(|(pattern, _)| cause.contains(pattern))
            .map_or("correct that line; docs/config.md lists every key", |(_, hint)| hint),
    }
}

/// Relies on serde's message format: the unknown key is quoted first, followed by the valid keys.
fn suggest_spelling(cause: &str) -> Option<String> {
    let mut quoted = cause.split('`').skip(1).step_by(2);
    let unknown = quoted.next()?;
    text::find_closest_match(unknown, quoted).map(|known| format!("did you mean `{known}`?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invalid_config_is_rejected_with_hint() {
        for (yaml, expected) in [
            ("gates:\n  test:\n", "`test` has no command"),
            ("gates:\n  test: a\n  test: b\n", "give each name once"),
            ("gates:\n\ttest: a\n", "indent with spaces"),
            ("gates: npm test", "give each entry a name"),
            ("setup: npm ci", "write a list"),
            ("services: {db: postgres}", "{run: ./start-db.sh"),
            ("services: {db: {ready: pg_isready}}", "add `run`"),
            ("services: {db: {run: ' '}}", "`db` has no `run` command"),
            ("sandbox: {ports: [0]}", "from 1 to 65535"),
            ("sandbox: {ports: [70000]}", "from 1 to 65535"),
            ("sandbox: {hosts: ['https://example.com']}", "no scheme, port or path"),
            ("sandbox: {hosts: ['example.com:443']}", "no scheme, port or path"),
            ("sandbox: {hosts: ['*']}", "not a host name"),
            ("sandbox: {network: allow-list}", "did you mean `allowlist`?"),
            ("jobs: '2'", "without quotes"),
            ("budget: {unit: 4}", "give a unit"),
            ("merge:runner", "a space after it"),
            ("Merge: runner", "did you mean `merge`?"),
            ("```yaml\nmerge: runner\n```", "remove the markdown fence"),
        ] {
            let message = crate::error::format_with_hint(&Config::parse(yaml).unwrap_err());
            assert!(message.contains(expected), "{yaml}: {message}");
        }
    }

    #[test]
    fn bom_crlf_and_no_break_spaces_are_normalized() {
        let pasted_config =
            Config::parse("\u{feff}gates:\r\n  test:\u{a0}npm\u{a0}test\r\n").unwrap();
        assert_eq!(pasted_config, Config::parse("gates: {test: npm test}").unwrap());
        assert_eq!(Config::parse("# Nothing yet.\n").unwrap(), Config::default());
    }
}
