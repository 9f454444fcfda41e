//! Write access: the token's own, and that of the authors whose text may reach a prompt.

use anyhow::{Context, Result};

use super::context::ForgeContext;
use crate::error::{HintExt, error_with_hint};
use crate::forge::client::{
    AuthorAssociation, ClientError, ClientResult, ClientResultExt, ForgeAuthor,
};

/// Fails if the token cannot push to the repository.
pub(crate) fn check_push_access(context: &ForgeContext) -> Result<()> {
    let (path, section) = (&context.settings.repository_path, context.settings.config_section);
    let repository = match context.get_repository().split_rejection() {
        Ok(result) => result.with_context(|| format!("the token cannot read {path}")).with_hint(
            format!("check {section}.repo and {section}.api, and give the token access to it"),
        )?,
        Err(ClientError::Unreachable(cause)) => {
            let hint =
                format!("check the network and {section}.api; to push nothing, set `forge: local`");
            return Err(error_with_hint(cause, hint));
        }
        // Each unit waits for the rate limit or the outage to end before its first child starts.
        Err(error @ (ClientError::RateLimited { .. } | ClientError::Unavailable(_))) => {
            tracing::debug!(%error, "skipped the push access check");
            return Ok(());
        }
        Err(error) => return Err(error.into()),
    };
    let reason = if repository.is_archived {
        "it is archived"
    } else if repository.is_read_only {
        "the token has read-only access"
    } else {
        return Ok(());
    };
    Err(error_with_hint(
        format!("cannot push to {path}: {reason}"),
        "use a token or a fork with write access, or set `forge: local`",
    ))
}

pub(crate) fn has_write_access(context: &ForgeContext, author: &ForgeAuthor) -> ClientResult<bool> {
    let login = &author.login;
    if login.is_empty() {
        return Ok(false);
    }
    let fetch_access = || context.client.has_write_access(login).ignore_rejection();
    let reported_access = context.cache.write_access.get_or_fetch(login.clone(), fetch_access)?;
    // An organisation's members and collaborators may be read-only. A personal repository's collaborators cannot be.
    Ok(match (reported_access, author.association) {
        (Some(can_write), _) => can_write,
        (None, Some(AuthorAssociation::Owner)) => true,
        (None, Some(AuthorAssociation::Collaborator)) if context.get_repository()?.is_personal => {
            true
        }
        (None, _) => is_token_user(context, login)? == Some(true),
    })
}

/// Whether `author` could be shipctl, on this machine or another user's. A marker alone proves nothing, since anyone
/// can copy it.
pub(crate) fn is_trusted_marker_author(
    context: &ForgeContext,
    author: &ForgeAuthor,
) -> ClientResult<bool> {
    // An app's token may not read its own account, and posts as a bot.
    Ok(has_write_access(context, author)?
        || is_token_user(context, &author.login)?.unwrap_or(author.is_bot))
}

/// Returns `None` if the token may not read its own account.
fn is_token_user(context: &ForgeContext, login: &str) -> ClientResult<Option<bool>> {
    let fetch_login = || context.client.get_token_login().ignore_rejection();
    let token_login = context.cache.token_login.get_or_fetch((), fetch_login)?;
    Ok(token_login.map(|token_login| token_login.eq_ignore_ascii_case(login)))
}
