//! Redirects the environment variables that point into the user's checkout, so that no child tests
//! the user's files instead of its own.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// Each declares that an environment is active, which is false for a workspace before its set-up.
const DROPPED_VARIABLES: [&str; 4] = ["VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONHOME", "OLDPWD"];

/// Replaces `checkout` with `work_tree` in each variable for which `is_exempt` is false.
pub(crate) fn redirect_checkout_variables(
    env: &mut BTreeMap<OsString, OsString>,
    checkout: &Path,
    work_tree: &Path,
    is_exempt: impl Fn(&OsStr) -> bool,
) {
    // A shell that entered the checkout through a symlink puts that path in variables.
    let logical_directory = std::env::var_os("PWD").map(PathBuf::from).unwrap_or_default();
    let logical_checkout = (logical_directory.ancestors())
        .find(|path| path.is_absolute() && path.canonicalize().is_ok_and(|path| path == checkout));
    let Some(work_tree) = work_tree.to_str() else { return };
    for checkout in [checkout].into_iter().chain(logical_checkout).filter_map(Path::to_str) {
        env.retain(|name, value| {
            let text = value.to_str().filter(|_| !is_exempt(name));
            let Some(redirected) = text.and_then(|text| replace_path(text, checkout, work_tree))
            else {
                return true;
            };
            tracing::debug!(name = %name.display(), "a variable points into the checkout");
            *value = redirected.into();
            !DROPPED_VARIABLES.iter().any(|dropped_name| name == dropped_name)
        });
    }
}

/// Returns `None` if `text` contains no path that starts with the directory `from`.
fn replace_path(text: &str, from: &str, to: &str) -> Option<String> {
    let is_separator = |c: char| c.is_whitespace() || ":;,='\"".contains(c);
    let (mut result, mut copied_length) = (String::new(), 0);
    for (start, _) in text.match_indices(from) {
        let (before, after) = (&text[..start], &text[start + from.len()..]);
        let prefix = before.rsplit(is_separator).next().unwrap_or_default();
        let is_path_start = ["", "//", "-I", "-L"].contains(&prefix);
        if is_path_start && after.chars().next().is_none_or(|c| c == '/' || is_separator(c)) {
            result.extend([&text[copied_length..start], to]);
            copied_length = start + from.len();
        }
    }
    (copied_length > 0).then(|| result + &text[copied_length..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_are_replaced() {
        for (text, expected) in [
            ("/app", Some("/work")),
            ("/app/.venv/bin:/usr/bin:/app", Some("/work/.venv/bin:/usr/bin:/work")),
            ("--require=/app/a.js -I/app/include", Some("--require=/work/a.js -I/work/include")),
            ("sqlite:///app/db", Some("sqlite:///work/db")),
            ("/app2:/srv/app:https://example.com/app", None),
        ] {
            assert_eq!(replace_path(text, "/app", "/work").as_deref(), expected, "{text}");
        }
    }
}
