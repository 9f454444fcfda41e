//! The user's content filters, such as git-crypt, which do not run in a workspace.

use anyhow::Result;

use super::diff::BlobLocation;
use super::repository::Git;
use crate::ids::CommitId;

impl Git {
    /// Lists the filters that `git add` would apply in this repository, except LFS.
    pub fn list_content_filters(&self) -> Result<Vec<String>> {
        let entries = self.read_config()?;
        let names = entries.iter().filter_map(|entry| {
            let (name, variable) = entry.key.strip_prefix("filter.")?.rsplit_once('.')?;
            (matches!(variable, "clean" | "process") && name != "lfs").then(|| name.to_owned())
        });
        Ok(names.collect())
    }

    /// Returns the paths changed from `base` to `head` that one of `filters` would have stored
    /// differently.
    pub fn find_unfiltered_files(
        &self,
        filters: &[String],
        base: &CommitId,
        head: &CommitId,
    ) -> Result<Vec<String>> {
        if filters.is_empty() {
            return Ok(Vec::new());
        }
        let changes = self.diff_commits(base, head)?;
        let paths: String = changes.iter().map(|change| format!("{}\0", change.path)).collect();
        let attributes =
            self.command(["check-attr", "-z", "--stdin", "filter"]).stdin(paths).output_text()?;
        let mut unfiltered_paths = Vec::new();
        // Each record has three fields: path, attribute and value.
        for (change, filter) in changes.iter().zip(attributes.split('\0').skip(2).step_by(3)) {
            if let Some(BlobLocation::Stored(id)) = &change.after
                && filters.iter().any(|name| name == filter)
            {
                let path = format!("--path={}", change.path);
                let file = self.command(["cat-file", "--filters", &path, id]).output_bytes()?;
                if self.command(["hash-object", "--stdin", &path]).stdin(file).output_text()? != *id
                {
                    unfiltered_paths.push(change.path.clone());
                }
            }
        }
        Ok(unfiltered_paths)
    }
}
