//! A temporary copy of a subscription login, for an agent that cannot be pointed at the model
//! proxy.
//!
//! A refresh token is single-use. When a child refreshes the login, the user and every other child
//! need the new tokens immediately, so the copy and the original are synchronized while the child
//! runs.

use std::io::Write;
use std::mem::discriminant;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::agent::environment;
use crate::agent::json::select_members;
use crate::logging::{self, LogError};
use crate::secrets::Secrets;

/// A login in a JSON file.
#[derive(Clone)]
pub(crate) struct Login {
    pub file: PathBuf,
    /// The key of the member that holds the tokens. Other members of `file` may hold unrelated
    /// secrets.
    pub entry_key: String,
    /// The keys of the entry that a token refresh changes. The first is the access token. No other
    /// member is copied back from a child, because some can specify a command to run.
    pub refreshed_keys: &'static [&'static str],
}

/// A child's copy of a `Login`. Dropping it synchronizes once more and deletes the copy.
pub(crate) struct TemporaryLogin {
    login: Login,
    copy_path: PathBuf,
    /// The access token that both files had at the last synchronization.
    synced_access_token: Value,
    /// Every token that the child has been able to read.
    secrets: Secrets,
}

impl TemporaryLogin {
    /// Copies `login` into `child_directory`, which the child can write but cannot replace.
    pub(crate) fn new(login: Login, child_directory: &Path) -> Result<Self> {
        let copy_path =
            child_directory.join(login.file.file_name().context("the login has no file name")?);
        let mut temporary_login = Self {
            login,
            copy_path,
            synced_access_token: Value::Null,
            secrets: Secrets::default(),
        };
        temporary_login.sync_tokens()?;
        Ok(temporary_login)
    }

    /// Propagates a token refresh in either direction. If both files changed, the user's takes
    /// precedence.
    pub(crate) fn sync_tokens(&mut self) -> Result<()> {
        let mut original = environment::read_json_file(&self.login.file)?;
        let get_access_token =
            |login: &Value| login[&self.login.entry_key][self.login.refreshed_keys[0]].clone();
        if get_access_token(&original).is_null() {
            return Ok(());
        } else if get_access_token(&original) != self.synced_access_token {
            let shared_members = select_members(&original, &[&*self.login.entry_key]);
            write_atomically(&self.copy_path, &shared_members.into())?;
            tracing::debug!(path = %self.copy_path.display(), "copied the user's login to the child");
        } else {
            let copy = environment::read_child_file(&self.copy_path)?
                .context("the child's copy of the login is missing")?;
            let copy: Value = serde_json::from_str(&copy)?;
            if get_access_token(&copy) == self.synced_access_token
                || !is_valid_replacement(&get_access_token(&copy), &self.synced_access_token)
            {
                return Ok(());
            }
            self.copy_refreshed_tokens(&copy, &mut original);
            write_atomically(&self.login.file.canonicalize()?, &original)?;
            tracing::debug!(path = %self.login.file.display(), "saved the tokens that the child refreshed");
        }
        self.synced_access_token = get_access_token(&original);
        let entry = &original[&self.login.entry_key];
        let tokens = self.login.refreshed_keys.iter().filter_map(|name| entry[name].as_str());
        tokens.for_each(|token| self.secrets.add_secret(token));
        logging::register_secrets(&self.secrets);
        Ok(())
    }

    pub(crate) fn redact_secrets(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.secrets.redact(&mut text);
        text
    }

    fn copy_refreshed_tokens(&self, copy: &Value, original: &mut Value) {
        let copy_if_valid = |new: &Value, old: Option<&mut Value>| {
            if let Some(old) = old.filter(|old| is_valid_replacement(new, old)) {
                old.clone_from(new);
            }
        };
        let entry_key = &self.login.entry_key;
        for name in self.login.refreshed_keys {
            copy_if_valid(&copy[entry_key][name], original[entry_key].get_mut(name));
        }
    }
}

impl Drop for TemporaryLogin {
    fn drop(&mut self) {
        self.sync_tokens().ok_or_log("synchronize the child's login");
        std::fs::remove_file(&self.copy_path).ok_or_log("remove the child's copy of the login");
    }
}

/// Whether `new` has the JSON type of `old` and is not empty. An agent clears its tokens when a
/// refresh fails, which must not log the user out.
fn is_valid_replacement(new: &Value, old: &Value) -> bool {
    discriminant(new) == discriminant(old) && *new != ""
}

/// Atomically replaces `path` with an owner-only file, without following a symlink at `path`.
fn write_atomically(path: &Path, login: &Value) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(
        path.parent().context("the login path has no parent directory")?,
    )?;
    file.write_all(format!("{login:#}\n").as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn build_user_login(access_token: &str) -> Value {
        json!({"plan": {"type": "oauth", "access": access_token, "expires": 1}, "other": {"key": "k"}})
    }

    fn create_temporary_login(directory: &Path, child: &str) -> TemporaryLogin {
        let login = Login {
            file: directory.join("auth.json"),
            entry_key: "plan".into(),
            refreshed_keys: &["access", "expires"],
        };
        if !login.file.exists() {
            write_atomically(&login.file, &build_user_login("first-token")).unwrap();
        }
        std::fs::create_dir(directory.join(child)).unwrap();
        TemporaryLogin::new(login, &directory.join(child)).unwrap()
    }

    #[test]
    fn only_refreshed_tokens_propagate_to_user_and_other_children() {
        let directory = tempfile::tempdir().unwrap();
        let (mut first, mut second) = (
            create_temporary_login(directory.path(), "one"),
            create_temporary_login(directory.path(), "two"),
        );
        assert_eq!(
            environment::read_json_file(&first.copy_path).unwrap(),
            json!({"plan": build_user_login("first-token")["plan"]})
        );

        let plan =
            json!({"type": "api_key", "key": "!run", "access": "next-token", "expires": "x"});
        write_atomically(&first.copy_path, &json!({"plan": plan, "other": {"key": "!run"}}))
            .unwrap();
        first.sync_tokens().unwrap();
        second.sync_tokens().unwrap();

        assert_eq!(
            environment::read_json_file(&first.login.file).unwrap(),
            build_user_login("next-token")
        );
        assert_eq!(
            environment::read_json_file(&second.copy_path).unwrap()["plan"]["access"],
            "next-token"
        );
        assert_eq!(second.redact_secrets("first-token next-token"), "[redacted] [redacted]");
    }

    #[test]
    fn empty_or_corrupt_copy_does_not_overwrite_user_login() {
        let directory = tempfile::tempdir().unwrap();
        for (child, content) in
            [("a", build_user_login("").to_string()), ("b", "{}".into()), ("c", "{".into())]
        {
            let temporary_login = create_temporary_login(directory.path(), child);
            let copy_path = temporary_login.copy_path.clone();
            std::fs::write(&copy_path, content).unwrap();
            drop(temporary_login);
            assert_eq!(
                environment::read_json_file(&directory.path().join("auth.json")).unwrap(),
                build_user_login("first-token")
            );
            assert!(!copy_path.exists());
        }
    }

    #[test]
    fn copy_does_not_overwrite_logout_or_newer_login() {
        for newer_login in [json!({}), build_user_login("newer-token")] {
            let directory = tempfile::tempdir().unwrap();
            let temporary_login = create_temporary_login(directory.path(), "child");
            write_atomically(&temporary_login.copy_path, &build_user_login("childs-token"))
                .unwrap();
            write_atomically(&temporary_login.login.file, &newer_login).unwrap();
            drop(temporary_login);
            assert_eq!(
                environment::read_json_file(&directory.path().join("auth.json")).unwrap(),
                newer_login
            );
        }
    }
}
