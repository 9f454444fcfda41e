//! Handles files committed with different line endings than `.gitattributes` specifies, as
//! `gradlew.bat` often is. git reports them as modified although their bytes are unchanged.

use anyhow::Result;

use crate::git::GitCommand;
use crate::ids::CommitId;

/// Resets the index entry of each file whose bytes equal those in `parent`.
pub(crate) fn unstage_unmodified_files(
    create_command: &dyn Fn(&[&str]) -> GitCommand,
    parent: &CommitId,
) -> Result<()> {
    let listing =
        create_command(&["diff-index", "--cached", "-z", parent.as_str()]).output_text()?;
    let fields: Vec<_> = listing.split('\0').collect();
    let mut changed = Vec::new();
    for pair in fields.as_chunks::<2>().0 {
        let (columns, path) = (Vec::from_iter(pair[0].trim_start_matches(':').split(' ')), pair[1]);
        if path.ends_with(".gitattributes") {
            // A unit that edits `.gitattributes` intends the renormalization.
            return Ok(());
        }
        if let [mode @ ("100644" | "100755"), new_mode, id, ..] = columns[..]
            && mode == new_mode
            && !path.contains(['\n', '\r', '"', char::REPLACEMENT_CHARACTER])
        {
            changed.push((mode, id, path));
        }
    }
    if changed.is_empty() {
        return Ok(());
    }
    let paths: String = changed.iter().map(|(.., path)| format!("{path}\n")).collect();
    let work_tree_ids = create_command(&["hash-object", "--no-filters", "--stdin-paths"])
        .stdin(paths)
        .output_text()?;
    let unmodified = changed
        .iter()
        .zip(work_tree_ids.lines())
        .filter(|((_, id, _), work_tree_id)| id == work_tree_id);
    let entries: String =
        unmodified.map(|((mode, id, path), _)| format!("{mode} {id}\t{path}\0")).collect();
    if entries.is_empty() {
        return Ok(());
    }
    create_command(&["update-index", "-z", "--index-info"]).stdin(entries).run()
}
