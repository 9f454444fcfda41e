//! Known secrets, which are redacted from logs, gate output and results, and must not land.

use std::ffi::OsStr;

pub(crate) const REDACTED: &str = "[redacted]";
/// Shorter values, such as `true` or `test`, occur by chance in ordinary text.
const MIN_SECRET_BYTES: usize = 8;
const MIN_RANDOM_BYTES: usize = 16;
/// Bounds the cost of each line when a copied file is full of hashes.
const MAX_HEURISTIC_SECRETS: usize = 500;
const SECRET_SUFFIXES: [&str; 8] =
    ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS", "APIKEY"];
const CREDENTIAL_SUFFIXES: [&str; 5] =
    ["PASS", "ACCESSKEY", "LICENSEKEY", "PRIVATEKEY", "SECRETKEY"];
const SECRET_WORDS: [&str; 4] = ["KEY", "PAT", "PASS", "AUTH"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Secrets {
    /// Sorted longest first, so that redacting a substring never leaves part of a longer secret.
    values: Vec<String>,
    /// The values that are credentials by their name, or by their position in a URL.
    credentials: Vec<String>,
}

/// How sure it is that a file which contains a known value discloses a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SecretCertainty {
    Certain,
    /// The value can occur by chance, as `postgres` can, or may be a mere setting.
    Possible,
}

impl Secrets {
    /// Iterates over the values that a file must not contain.
    pub(crate) fn iter_classified(&self) -> impl Iterator<Item = (SecretCertainty, &str)> {
        self.values.iter().filter_map(|value| {
            Some((classify_secret(value, self.credentials.contains(value))?, value.as_str()))
        })
    }

    /// Adds the secrets in an environment variable. If `is_withheld`, a random-looking value counts
    /// as a secret.
    pub(crate) fn add_from_variable(&mut self, name: &OsStr, value: &OsStr, is_withheld: bool) {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        if is_secret_name(&name) && !value.starts_with('/')
            || is_withheld && is_likely_random(&value)
        {
            value.lines().for_each(|line| self.add_named_secret(&name, line.trim()));
        }
        self.add_from_url(&value);
    }

    /// Adds the secrets in a copied file, such as `.env`, a JSON or YAML config file, or a private
    /// key.
    pub(crate) fn add_from_file(&mut self, text: &str) {
        let trim_quotes = |text| str::trim_matches(text, [' ', '\t', '"', '\'', ',', ';']);
        for line in text.lines() {
            if let Some((name, value)) = line.split_once(['=', ':'])
                && is_secret_name(name)
            {
                self.add_named_secret(name, trim_quotes(value));
                self.add_named_secret(name, trim_quotes(value.split(" #").next().unwrap_or(value)));
            }
            self.add_from_url(line);
            let words = line.split(|c: char| c.is_whitespace() || "\"'=,;:@".contains(c));
            for word in
                words.flat_map(|word| word.split("\\n")).filter(|word| is_likely_random(word))
            {
                if self.values.len() < MAX_HEURISTIC_SECRETS {
                    self.add_secret(word);
                }
            }
        }
    }

    pub(crate) fn add_all(&mut self, other: &Self) {
        other.values.iter().for_each(|secret| self.add_secret(secret));
    }

    pub(crate) fn redact(&self, text: &mut String) {
        for secret in &self.values {
            if text.contains(secret) {
                *text = text.replace(secret, REDACTED);
            }
        }
    }

    fn add_named_secret(&mut self, name: &str, secret: &str) {
        self.add_secret(secret);
        if is_credential_name(name) {
            self.credentials.push(secret.to_owned());
        }
    }

    fn add_from_url(&mut self, text: &str) {
        match find_url_credential(text)
            .map(|credential| credential.split_once(':').ok_or(credential))
        {
            Some(Ok((_, password))) => self.add_named_secret("password", password),
            Some(Err(user)) if is_likely_random(user) => self.add_secret(user),
            _ => {}
        }
    }

    /// Also adds the JSON-escaped form, because results are JSON.
    pub(crate) fn add_secret(&mut self, secret: &str) {
        if secret.len() < MIN_SECRET_BYTES {
            return;
        }
        let quoted = serde_json::Value::from(secret).to_string();
        for spelling in [secret, &quoted[1..quoted.len() - 1]] {
            if !self.values.iter().any(|existing| existing == spelling) {
                let index = self.values.partition_point(|existing| existing.len() > spelling.len());
                self.values.insert(index, spelling.to_owned());
            }
        }
    }
}

/// Returns `None` for a value that is public despite its name, as that of `AUTH_URL` or `KEY_FILE`,
/// or the first line of a PEM key.
fn classify_secret(value: &str, is_credential: bool) -> Option<SecretCertainty> {
    let is_location = (value.contains("://") && find_url_credential(value).is_none())
        || ["/", "./", "../", "~/"].iter().any(|prefix| value.starts_with(prefix));
    if value.starts_with("-----")
        || (is_location && !is_likely_random(value.trim_start_matches('/')))
    {
        return None;
    }
    let is_plain = value.bytes().all(|byte| byte.is_ascii_alphabetic())
        || value.bytes().all(|byte| byte.is_ascii_digit());
    let is_long = value.len() >= MIN_RANDOM_BYTES;
    let is_certain = is_likely_random(value.trim_start_matches('/'))
        || (is_credential && (is_long || !is_plain))
        || (is_long && value.contains(|c: char| c.is_ascii_digit()) && !value.contains(' '));
    Some(if is_certain { SecretCertainty::Certain } else { SecretCertainty::Possible })
}

/// Narrower than [`is_secret_name`]: false for `TOKEN_EXPIRY`, `AUTH_HEADER` and `SORT_KEY`.
fn is_credential_name(name: &str) -> bool {
    let letters = name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphabetic(), "");
    SECRET_SUFFIXES.iter().chain(&CREDENTIAL_SUFFIXES).any(|suffix| letters.ends_with(suffix))
}

/// Returns the `user:password` or token part of a URL.
pub(crate) fn find_url_credential(text: &str) -> Option<&str> {
    let authority = text.split_once("://")?.1.split(['/', ' ']).next()?;
    authority.rsplit_once('@').map(|(credential, _)| credential)
}

/// True if `word` has at least 10 consecutive alphanumeric characters that mix letters and digits.
fn is_likely_random(word: &str) -> bool {
    let is_mixed = |segment: &str| {
        segment.len() >= 10
            && segment.contains(|c: char| c.is_ascii_digit())
            && segment.contains(|c: char| c.is_ascii_alphabetic())
    };
    word.len() >= MIN_RANDOM_BYTES
        && !word.starts_with('/')
        && word.split(|c: char| !c.is_ascii_alphanumeric()).any(is_mixed)
}

/// True if a variable or config key called `name` probably contains a secret.
pub(crate) fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    words.any(|word| {
        SECRET_WORDS.contains(&word) || SECRET_SUFFIXES.iter().any(|suffix| word.ends_with(suffix))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redact_text(secrets: &Secrets, text: &str) -> String {
        let mut text = text.to_owned();
        secrets.redact(&mut text);
        text
    }

    #[test]
    fn secrets_in_copied_file_are_redacted_and_settings_are_not() {
        let mut secrets = Secrets::default();
        secrets.add_from_file(
            "NODE_ENV=development\r\nexport DB_PASSWORD=\"open sesame\" # local\r\n\
             URL=postgres://app:hunter2hunter2@db/app\nSTRIPE=sk_live_4eC39HqLyjWD\nTOKEN=none\n",
        );
        assert_eq!(
            redact_text(
                &secrets,
                "development none open sesame hunter2hunter2 sk_live_4eC39HqLyjWD"
            ),
            "development none [redacted] [redacted] [redacted]"
        );
    }

    #[test]
    fn json_escaped_and_overlapping_secrets_are_redacted() {
        let mut secrets = Secrets::default();
        secrets.add_from_variable("A_KEY".as_ref(), "pass\"word".as_ref(), false);
        secrets.add_from_variable("B_KEY".as_ref(), "long-pass\"word".as_ref(), false);
        secrets.add_from_variable("CLAUDE_MODEL".as_ref(), "some-model-4-20250101".as_ref(), true);
        assert_eq!(
            redact_text(&secrets, r#"pass\"word long-pass"word some-model-4-20250101"#),
            "[redacted] [redacted] some-model-4-20250101"
        );
    }

    #[test]
    fn only_credentials_and_random_values_are_certain_secrets() {
        use SecretCertainty::{Certain, Possible};
        for (line, expected) in [
            ("DB_PASSWORD=open sesame", Some(Certain)),
            ("SHOP_API_KEY=dummy-for-tests", Some(Certain)),
            ("URL=postgres://app:hunter-two@db/app", Some(Certain)),
            ("SIGNING_KEY=a1b2c3d4e5f6a7b8", Some(Certain)),
            ("DB_PASSWORD=postgres", Some(Possible)),
            ("AUTH_HEADER=X-Api-Key", Some(Possible)),
            ("SORT_KEY=created_at", Some(Possible)),
            ("AUTH_URL=http://localhost:3000/auth", None),
            ("KEY_FILE=./keys/dev.pem", None),
            ("PRIVATE_KEY=-----BEGIN PRIVATE KEY-----", None),
        ] {
            let mut secrets = Secrets::default();
            secrets.add_from_file(line);
            let certainty = secrets.iter_classified().next().map(|(certainty, _)| certainty);
            assert_eq!(certainty, expected, "{line}");
        }
    }

    #[test]
    fn secret_names_are_distinguished_from_other_names() {
        for name in ["GH_TOKEN", "PGPASSWORD", "AWS_ACCESS_KEY_ID", "npm_config__authToken"] {
            assert!(is_secret_name(name), "{name}");
        }
        for name in ["PATH", "TOKENIZERS_PARALLELISM", "GIT_AUTHOR_NAME", "KEYMAP", "PWD"] {
            assert!(!is_secret_name(name), "{name}");
        }
    }
}
