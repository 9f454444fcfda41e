//! Posts a unit's reviews and comments exactly once. Each is looked up by its marker before it is sent, and again if
//! the response is lost.

use anyhow::{Context, Result};

use super::context::ForgeContext;
use super::conversion::get_pull_request_number;
use super::{access, markdown};
use crate::error::HintExt;
use crate::forge::client::{
    ClientResult, ClientResultExt, CommentTarget, ForgeComment, RejectionKind,
};
use crate::unit::{CommentBody, PendingComment, Unit};

pub(crate) fn post_comment(
    context: &ForgeContext,
    unit: &Unit,
    comment: &PendingComment,
) -> Result<()> {
    let issue = unit.issue.filter(|_| comment.body == CommentBody::Handoff);
    let pull_request = get_pull_request_number(unit).map(CommentTarget::PullRequest);
    let Some(target) = issue.map(CommentTarget::Issue).or(pull_request) else {
        tracing::debug!(unit = %unit.name, "no pull request or issue; the comment stays in the ledger");
        return Ok(());
    };
    let (marker, body) = markdown::render_comment(unit, comment);
    let (client, number) = (&context.client, target.get_number());
    let has_comment = || contains_marker(context, client.list_comments(target)?, &marker);
    if let CommentBody::Review(review) = &comment.body {
        // An earlier attempt may have fallen back to a comment, for a reason that no longer applies.
        if has_comment().ignore_rejection()? == Some(true) {
            return Ok(());
        }
        let has_review = || {
            let reviews = client.list_reviews(number)?.into_iter();
            contains_marker(context, reviews.map(|review| review.comment), &marker)
        };
        // The review never approves, so that a model's verdict cannot satisfy a branch rule.
        let create_review = || client.create_review(number, &review.head, &body);
        match post_idempotent(has_review, create_review).split_rejection()? {
            // The commit is no longer in the pull request, or the user has a pending review.
            Err(rejection) if rejection.kind == RejectionKind::Invalid => {
                tracing::debug!(number, %rejection, "posting the review as a comment");
            }
            result => return Ok(result?),
        }
    }
    post_idempotent(has_comment, || client.create_comment(target, &body))
        .split_rejection()?
        .with_context(|| format!("cannot comment on #{number}"))
        .with_hint("check that it exists, is not locked, and that the token may write to issues")
}

fn post_idempotent(
    is_posted: impl Fn() -> ClientResult<bool>,
    send_post: impl FnOnce() -> ClientResult<()>,
) -> ClientResult<()> {
    if is_posted()? {
        tracing::debug!("the comment is already posted");
        return Ok(());
    }
    match send_post() {
        Err(error) if error.is_transient() && is_posted()? => {
            tracing::debug!(%error, "the comment was posted despite the error");
            Ok(())
        }
        result => result,
    }
}

fn contains_marker(
    context: &ForgeContext,
    comments: impl IntoIterator<Item = ForgeComment>,
    marker: &str,
) -> ClientResult<bool> {
    for ForgeComment { author, body, .. } in comments {
        if body.starts_with(marker) && access::is_trusted_marker_author(context, &author)? {
            return Ok(true);
        }
    }
    Ok(false)
}
