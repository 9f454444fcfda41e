//! Reduces a package manager's settings to its registries, mirrors and certificates.
//!
//! Only known keys are kept, so a credential under an unknown key is dropped too.

use std::path::PathBuf;

use serde_json::Value;
use url::Url;

use crate::secrets::{find_url_credential, is_secret_name};

/// A key is kept if it contains one of these, ignoring case and punctuation.
const KEPT_KEY_PARTS: &[&str] = &[
    "registr",
    "index",
    "mirror",
    "source",
    "repositor",
    "channel",
    "findlinks",
    "trustedhost",
    "insecure",
    "unsafehttp",
    "cert",
    "cafile",
    "cainfo",
    "ssl",
    "tls",
    "truststore",
    "timeout",
    "retries",
    "goproxy",
    "gonoproxy",
    "sumdb",
    "goprivate",
    "goflags",
    "gotoolchain",
    "scope",
    "ignorescripts",
    "releaseage",
    "excludenewer",
    "insteadof",
    "defaultbranch",
];

/// A key is dropped if it contains one of these. Most name a part of a client certificate.
const DROPPED_KEY_PARTS: &[&str] =
    &["auth", "client", "certfile", "key", "user", "email", "credential", "pass", "token"];

/// The XML elements that are removed from the kept ones.
const DROPPED_ELEMENTS: [&str; 3] = ["username", "password", "properties"];

#[derive(Clone, Copy)]
pub(super) enum Format {
    /// `key=value` or `key value` lines, optionally in `[sections]`.
    Ini,
    /// The top-level tables that are kept whole, in addition to the known keys.
    Toml(&'static [&'static str]),
    Yaml,
    Json,
    Xml {
        root: &'static str,
        elements: &'static [&'static str],
    },
    /// A program, which is kept whole unless it may contain a credential.
    Script,
}

/// What the filtered settings refer to.
#[derive(Debug, Default)]
pub(super) struct References {
    pub urls: Vec<Url>,
    pub proxy: Option<Url>,
    /// Certificates and local package directories.
    pub paths: Vec<PathBuf>,
}

/// Returns the settings in `text` that a child may read, or `None` if `text` is invalid.
pub(super) fn filter_settings(
    text: &str,
    format: Format,
    references: &mut References,
) -> Option<String> {
    match format {
        Format::Ini => Some(filter_ini(text, references)),
        Format::Toml(tables) => {
            let value = filter_value(toml::from_str(text).ok()?, false, tables, references)?;
            toml::to_string(&value).ok()
        }
        Format::Yaml => {
            let value = filter_value(yaml_serde::from_str(text).ok()?, false, &[], references)?;
            yaml_serde::to_string(&value).ok()
        }
        Format::Json => {
            let value = filter_value(serde_json::from_str(text).ok()?, false, &[], references)?;
            Some(value.to_string())
        }
        Format::Xml { root, elements } => {
            let text = remove_ranges(text, "<!--", "-->");
            let mut content: String =
                elements.iter().filter_map(|name| find_element(&text, name)).collect();
            for name in DROPPED_ELEMENTS {
                content = remove_ranges(&content, &format!("<{name}>"), &format!("</{name}>"));
            }
            Some(format!("<{root}>{}</{root}>\n", filter_text(&content, references)))
        }
        Format::Script => (!may_contain_credential(text)).then(|| filter_text(text, references)),
    }
}

pub(super) fn may_contain_credential(text: &str) -> bool {
    is_secret_name(text)
        || text.to_ascii_lowercase().replace("author", "").contains("auth")
        || text.to_ascii_lowercase().contains("authorization")
        || text.split_whitespace().any(|word| find_url_credential(word).is_some())
}

/// True if the setting or variable `key` names a registry, a mirror or a certificate.
pub(super) fn is_kept_key(key: &str) -> bool {
    let normalized_key = normalize_key(key);
    !is_dropped_key(key) && KEPT_KEY_PARTS.iter().any(|part| normalized_key.contains(part))
}

/// Removes the credentials from the HTTP URLs in `text`, and records its URLs and absolute paths.
pub(super) fn filter_text(text: &str, references: &mut References) -> String {
    let is_separator = |c: char| c.is_whitespace() || "\"'<>,|".contains(c);
    let mut result = String::new();
    for token in text.split_inclusive(is_separator) {
        let word = token.trim_end_matches(is_separator);
        let url_start = word.find("https://").or_else(|| word.find("http://"));
        match url_start.and_then(|_| find_url_credential(word)) {
            Some(credential) => result += &token.replacen(&format!("{credential}@"), "", 1),
            None => result += token,
        }
        if let Some(mut url) = url_start.and_then(|start| Url::parse(&word[start..]).ok()) {
            if url.set_password(None).and(url.set_username("")).is_ok() {
                references.urls.push(url);
            }
        } else if let Some(path) = Some(word.trim_start_matches("file://"))
            .filter(|path| path.starts_with('/') && path.len() > 1)
        {
            references.paths.push(path.into());
        }
    }
    result
}

fn filter_ini(text: &str, references: &mut References) -> String {
    let (mut result, mut is_kept, mut is_ssh_section) = (String::new(), false, false);
    for line in text.lines() {
        let content = line.trim();
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        }
        if let Some(end) = content.find(']').filter(|_| content.starts_with('[')) {
            result += &(filter_text(&content[..=end], references) + "\n");
            // git would rewrite public URLs to ssh, for which a child has no key.
            is_ssh_section = content.starts_with("[url")
                && !["\"http", "\"file:", "\"/"].iter().any(|prefix| content.contains(prefix));
            is_kept = false;
            continue;
        }
        let key_length = (content.find('='))
            .or_else(|| content.find(char::is_whitespace))
            .unwrap_or(content.len());
        let (key, value) = content.split_at(key_length);
        // pip continues a list of URLs or hosts on indented lines.
        let is_continuation =
            line.starts_with(char::is_whitespace) && (value.is_empty() || key.contains("://"));
        if !is_continuation {
            let value = value.trim_start_matches(['=', ' ']);
            // npm scopes credentials by a URL prefix, and cannot expand a withheld variable.
            is_kept = is_kept_key(key)
                && !is_ssh_section
                && !key.starts_with("//")
                && !value.contains("${");
            record_proxy(key, value, references);
        }
        if is_kept && is_continuation {
            result += &(filter_text(line, references) + "\n");
        } else if is_kept {
            let (separator, value) = value.split_at(value.len().min(1));
            result += &format!("{key}{separator}{}\n", filter_text(value, references));
        }
    }
    result
}

/// `is_kept` is true inside a kept key.
fn filter_value(
    value: Value,
    is_kept: bool,
    kept_tables: &[&str],
    references: &mut References,
) -> Option<Value> {
    match value {
        Value::Object(entries) => {
            let mut kept_entries = serde_json::Map::new();
            for (key, value) in entries {
                record_proxy(&key, value.as_str().unwrap_or_default(), references);
                let is_proxy = key.to_ascii_lowercase().ends_with("proxy") && value.is_string();
                // The key of a table is often a name that the user chose.
                let is_dropped =
                    if value.is_object() { is_secret_name(&key) } else { is_dropped_key(&key) };
                let is_kept = is_kept || is_kept_key(&key) || kept_tables.contains(&key.as_str());
                if !is_proxy
                    && !is_dropped
                    && key != "env"
                    && let Some(value) = filter_value(value, is_kept, &[], references)
                {
                    kept_entries.insert(filter_text(&key, &mut References::default()), value);
                }
            }
            (!kept_entries.is_empty()).then_some(Value::Object(kept_entries))
        }
        _ if !is_kept => None,
        Value::Array(items) => Some(
            items
                .into_iter()
                .filter_map(|item| filter_value(item, true, &[], references))
                .collect(),
        ),
        Value::String(text) => Some(filter_text(&text, references).into()),
        Value::Null => None,
        scalar => Some(scalar),
    }
}

fn record_proxy(key: &str, value: &str, references: &mut References) {
    if ["proxy", "httpproxy", "httpsproxy"].contains(&normalize_key(key).as_str())
        && references.proxy.is_none()
    {
        references.proxy = Url::parse(value.trim_matches(['"', '\''])).ok().filter(Url::has_host);
    }
}

fn is_dropped_key(key: &str) -> bool {
    // npm's `@scope:registry` contains a name that the user chose.
    let key = key.strip_suffix(":registry").map_or(key, |_| "registry");
    let normalized_key = normalize_key(key);
    is_secret_name(key) || DROPPED_KEY_PARTS.iter().any(|part| normalized_key.contains(part))
}

fn normalize_key(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase()).collect()
}

fn find_element<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let (start, end_tag) = (text.find(&format!("<{name}>"))?, format!("</{name}>"));
    Some(&text[start..start + text[start..].find(&end_tag)? + end_tag.len()])
}

fn remove_ranges(text: &str, start: &str, end: &str) -> String {
    let mut parts = text.split(start);
    let first_part = parts.next().unwrap_or_default().to_owned();
    parts.fold(first_part, |result, part| result + part.split_once(end).unwrap_or_default().1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registries_are_kept_and_credentials_are_dropped() {
        let maven = Format::Xml { root: "settings", elements: &["mirrors"] };
        for (format, text, expected) in [
            (
                Format::Ini,
                "# dummy\n@auth:registry=https://me:dummy@a.test/\n//registry.a.test/:_authToken=dummy\nx=dummy",
                "@auth:registry=https://a.test/\n",
            ),
            (
                Format::Ini,
                "[global]\nextra-index-url =\n  https://dummy@a.test/\nclient-cert = /dummy\n  dummy",
                "[global]\nextra-index-url =\n  https://a.test/\n",
            ),
            (
                Format::Toml(&[]),
                "[registries.a]\nindex = 'sparse+https://a.test/'\ntoken = 'dummy'\n[env]\nSOURCE = 'dummy'",
                "[registries.a]\nindex = \"sparse+https://a.test/\"\n",
            ),
            (
                Format::Yaml,
                "npmScopes:\n  a:\n    npmRegistryServer: https://a.test/\n    npmAuthIdent: dummy",
                "npmScopes:\n  a:\n    npmRegistryServer: https://a.test/\n",
            ),
            (
                maven,
                "<settings><servers>dummy</servers><mirrors><!-- dummy --><url>https://a.test/</url></mirrors></settings>",
                "<settings><mirrors><url>https://a.test/</url></mirrors></settings>\n",
            ),
        ] {
            let mut references = References::default();
            assert_eq!(filter_settings(text, format, &mut references).unwrap(), expected);
            assert_eq!(references.urls, [Url::parse("https://a.test/").unwrap()], "{text}");
        }
    }

    #[test]
    fn git_url_rewrite_to_ssh_is_dropped() {
        let text =
            "[url \"git@a.test:\"]\n\tinsteadOf = b\n[url \"https://a.test/\"]\n\tinsteadOf = c";
        assert_eq!(
            filter_settings(text, Format::Ini, &mut References::default()).unwrap(),
            "[url \"git@a.test:\"]\n[url \"https://a.test/\"]\ninsteadOf = c\n"
        );
    }

    #[test]
    fn author_is_not_a_credential() {
        assert!(!may_contain_credential("{\"author\": \"Dev\"}"));
        assert!(may_contain_credential("npmAuthIdent: dummy"));
    }

    #[test]
    fn proxy_and_certificate_are_recorded() {
        let (text, mut references) =
            ("https-proxy=http://proxy.test:3128\ncafile=/ca.pem", References::default());
        let filtered = filter_settings(text, Format::Ini, &mut references);
        assert_eq!(filtered.unwrap(), "cafile=/ca.pem\n");
        assert_eq!(references.proxy.unwrap().port(), Some(3128));
        assert_eq!(references.paths, [PathBuf::from("/ca.pem")]);
    }
}
