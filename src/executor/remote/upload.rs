//! Uploads the commits, submodules and LFS objects that a step needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use anyhow::Result;

use super::connection::Connection;
use super::error::RemoteError;
use super::mirror_state::MirrorState;
use super::mutex::lock_ignoring_poison;
use super::protocol::{PackManifest, RequestBody};
use crate::executor::job::ChildJob;
use crate::executor::lfs;
use crate::executor::pack::create_pack;
use crate::executor::repository_settings::RepositorySettings;
use crate::executor::source_repository::SourceRepository;
use crate::ids::CommitId;

/// Uploads the job's commits with `depth` commits of the base's history, or all of it if `depth` is
/// `None`.
pub(crate) fn upload_commits_and_objects(
    connection: &Connection,
    repository: &SourceRepository,
    settings: &RepositorySettings,
    job: &ChildJob,
    depth: Option<u32>,
) -> Result<(), RemoteError> {
    // The lock makes concurrent children share one upload.
    let mut mirror_state = lock_ignoring_poison(&connection.mirror_state);
    if mirror_state.heads.is_none() {
        mirror_state.heads =
            Some(connection.send_request(RequestBody::ListHeads {
                sha256: job.commit.as_str().len() == 64,
            })?);
    }
    if let Some(promisor) = &settings.promisor_remote {
        repository.fetch_missing_objects(promisor, [&job.commit, &job.base])?;
    }
    let depth = settings.promisor_remote.as_ref().map(|_| 1).or(depth);
    upload_commits(connection, &mut mirror_state, repository, [&job.commit, &job.base], depth)?;
    for (submodule, commit) in find_submodule_commits(repository, settings, &job.commit) {
        upload_commits(connection, &mut mirror_state, &submodule, [&commit, &commit], Some(1))?;
    }
    let local_ids = lfs::list_object_ids(repository, &job.commit)?.into_iter();
    let local_ids: Vec<_> = local_ids
        .filter(|id| lfs::get_object_path(repository, id).is_ok_and(|path| path.exists()))
        .collect();
    if !local_ids.is_empty() {
        for id in connection.send_request::<Vec<String>>(RequestBody::FindMissingLfs(local_ids))? {
            let file = File::open(lfs::get_object_path(repository, &id)?)?;
            connection.send_with_attachment::<()>(RequestBody::PutLfsObject(id), Some(file))?;
        }
    }
    Ok(())
}

fn upload_commits(
    connection: &Connection,
    mirror_state: &mut MirrorState,
    source: &SourceRepository,
    [commit, base]: [&CommitId; 2],
    depth: Option<u32>,
) -> Result<(), RemoteError> {
    let heads = mirror_state.heads.clone().unwrap_or_default();
    if heads.contains(commit) && heads.contains(base) {
        return Ok(());
    }
    let mut shallow = source.list_shallow_commits();
    let mut tags = BTreeMap::new();
    match depth {
        Some(depth) => shallow = find_shallow_boundary(source, commit, base, depth, &shallow)?,
        None if !mirror_state.has_tags => tags = list_merged_tags(source, base)?,
        None => {}
    }
    let upload_pack = |common_commits: &[CommitId]| {
        let mut revisions = format!("{commit}\n{base}\n");
        revisions.extend(tags.values().map(|id| format!("{id}\n")));
        revisions.extend(common_commits.iter().map(|head| format!("^{head}\n")));
        if depth.is_some() {
            // A shallow mirror has each head, but possibly none of its ancestors.
            revisions
                .extend(shallow.iter().chain(common_commits).map(|id| format!("--shallow {id}\n")));
        }
        let commits = vec![commit.clone(), base.clone()];
        let manifest =
            PackManifest { commits, shallow_commits: shallow.clone(), tags: tags.clone() };
        connection
            .send_with_attachment::<()>(
                RequestBody::ImportPack(manifest),
                Some(create_pack(source, &revisions)?),
            )
            .map(drop)
    };
    let common_commits = filter_local_commits(source, &heads)?;
    match upload_pack(&common_commits) {
        // The mirror lacks an ancestor of its heads, as after a shallow clone was deepened.
        Err(RemoteError::Permanent(error)) if !common_commits.is_empty() => {
            tracing::debug!("retrying the upload without common commits: {error:#}");
            upload_pack(&[])
        }
        result => result,
    }?;
    mirror_state.has_tags |= depth.is_none();
    mirror_state.add_head(base);
    mirror_state.add_head(commit);
    Ok(())
}

/// Returns the shallow boundary for a pack of `base..commit` plus `depth` commits of the history of
/// `base`.
fn find_shallow_boundary(
    source: &SourceRepository,
    commit: &CommitId,
    base: &CommitId,
    depth: u32,
    shallow: &[CommitId],
) -> Result<Vec<CommitId>> {
    let list_commits = |args: [&str; 2]| {
        source.build_git_command(["rev-list", "--parents"]).args(args).arg("--").output_text()
    };
    let unit_commits = list_commits([commit.as_str(), &format!("^{base}")])?;
    let base_history = list_commits([&format!("--max-count={depth}"), base.as_str()])?;
    let lines: Vec<Vec<_>> = unit_commits
        .lines()
        .chain(base_history.lines())
        .map(|line| line.split(' ').collect())
        .collect();
    let included: BTreeSet<_> = lines.iter().map(|ids| ids[0]).collect();
    let is_boundary = |ids: &&Vec<&str>| {
        ids.iter().any(|id| !included.contains(id)) || shallow.contains(&CommitId::new(ids[0]))
    };
    Ok(lines.iter().filter(is_boundary).map(|ids| CommitId::new(ids[0])).collect())
}

fn list_merged_tags(
    source: &SourceRepository,
    base: &CommitId,
) -> Result<BTreeMap<String, String>> {
    let arguments =
        ["for-each-ref", "--format=%(refname) %(objectname)", "--merged", base.as_str()];
    let listing = source.build_git_command(arguments).arg("refs/tags").output_text()?;
    let pairs = listing.lines().filter_map(|line| line.split_once(' '));
    Ok(pairs.map(|(name, id)| (name.to_owned(), id.to_owned())).collect())
}

fn filter_local_commits(source: &SourceRepository, heads: &[CommitId]) -> Result<Vec<CommitId>> {
    let input: String =
        heads.iter().filter(|head| is_object_id(head)).map(|head| format!("{head}\n")).collect();
    let command =
        source.build_git_command(["cat-file", "--batch-check=%(objectname) %(objecttype)"]);
    let listing = command.env("GIT_NO_LAZY_FETCH", "1").stdin(input).output_text()?;
    Ok(listing.lines().filter_map(|line| line.strip_suffix(" commit")).map(CommitId::new).collect())
}

/// Returns each checked-out submodule repository with the commit that `commit` records for it, if
/// it has that commit.
fn find_submodule_commits(
    repository: &SourceRepository,
    settings: &RepositorySettings,
    commit: &CommitId,
) -> Vec<(SourceRepository, CommitId)> {
    let mut repositories = vec![(Path::new(""), repository.clone(), commit.clone())];
    for (path, objects) in &settings.submodule_objects {
        let mut parents = repositories.iter().rev();
        let gitlink_commit = parents.find_map(|(parent_path, parent, commit)| {
            let name = format!("{commit}:{}", path.strip_prefix(parent_path).ok()?.display());
            parent
                .build_git_command(["rev-parse", "--verify", "--quiet", &name])
                .output_if_success()
                .ok()?
        });
        let git_dir = objects.parent().unwrap_or(objects).to_owned();
        let submodule_repository = SourceRepository {
            git_dir,
            checkout: None,
            state_directory: repository.state_directory.clone(),
        };
        let gitlink_commit = filter_local_commits(
            &submodule_repository,
            &Vec::from_iter(gitlink_commit.map(CommitId::new)),
        );
        repositories.extend(
            gitlink_commit
                .unwrap_or_default()
                .pop()
                .map(|commit| (path.as_path(), submodule_repository, commit)),
        );
    }
    repositories
        .into_iter()
        .skip(1)
        .map(|(_, submodule_repository, commit)| (submodule_repository, commit))
        .collect()
}

/// True if `name` is a full hexadecimal object id, so git cannot parse it as an option or a
/// revision expression.
pub(crate) fn is_object_id(name: &CommitId) -> bool {
    matches!(name.as_str().len(), 40 | 64)
        && name.as_str().bytes().all(|byte| byte.is_ascii_hexdigit())
}
