//! Reads a pull request's comments and reviews. Only text by users with write access is returned.

use std::collections::BTreeMap;

use anyhow::Result;

use super::context::ForgeContext;
use super::markdown::QUESTION_KIND;
use super::{access, marker};
use crate::forge::client::{
    ClientResultExt, CommentTarget, ForgeComment, ForgeReview, LineComment, PullRequestDetails,
    ReviewState,
};
use crate::model::ReviewComment;
use crate::text;
use crate::unit::{CommentBody, Unit};

/// The current verdicts of bots and of users with write access.
pub(crate) struct ReviewSummary {
    pub approval_count: usize,
    /// The logins whose latest verdict requests changes.
    pub change_requesters: Vec<String>,
    /// The reviews that request changes and have not been withdrawn.
    change_request_ids: Vec<u64>,
}

/// A comment, a review or a line comment in the pull request's timeline.
struct TimelineEntry<'a> {
    /// The prefix of [`ReviewComment::id`], which the ledger stores.
    id_prefix: &'static str,
    comment: &'a ForgeComment,
    /// `path:line: ` for a line comment, else empty.
    location: String,
    effect: CommentEffect,
}

#[derive(Clone, Copy, PartialEq)]
enum CommentEffect {
    Reply,
    ChangeRequest,
    /// It belongs to an approval, or to a review that is pending, dismissed or withdrawn.
    Ignored,
}

/// Returns the comments that `unit` has not processed, and the reviewers' verdicts.
pub(crate) fn read_comments(
    context: &ForgeContext,
    unit: &Unit,
    pull_request: &PullRequestDetails,
) -> Result<(Vec<ReviewComment>, ReviewSummary)> {
    let comments = context.client.list_comments(CommentTarget::PullRequest(pull_request.number))?;
    let reviews = context.client.list_reviews(pull_request.number)?;
    let summary = summarize_reviews(context, &reviews)?;
    let line_comments = fetch_line_comments(context, pull_request, &reviews)?;

    let (mut unprocessed, mut question_index) = (Vec::new(), 0);
    for entry in build_timeline(&comments, &reviews, &line_comments, &summary) {
        let ForgeComment { id, author, body, .. } = entry.comment;
        if unit.get_question().is_some()
            && marker::has_marker_of_kind(body, QUESTION_KIND)
            && access::is_trusted_marker_author(context, author)?
        {
            question_index = unprocessed.len();
        }
        let id = format!("{}:{id}", entry.id_prefix);
        if entry.effect != CommentEffect::Ignored
            && let Some(text) = extract_user_text(body)
            && !unit.get_processed_comment_ids().contains(&id)
            && !author.is_bot
            && access::has_write_access(context, author)?
        {
            let requests_changes = entry.effect == CommentEffect::ChangeRequest;
            unprocessed.push(ReviewComment { id, text: entry.location + &text, requests_changes });
        }
    }
    if unit.get_outbox().iter().any(|comment| matches!(comment.body, CommentBody::Question(_))) {
        question_index = unprocessed.len();
    }
    Ok((move_answer_first(unprocessed, question_index), summary))
}

fn summarize_reviews(context: &ForgeContext, reviews: &[ForgeReview]) -> Result<ReviewSummary> {
    let mut verdicts = BTreeMap::new();
    let mut change_requests = Vec::<&ForgeComment>::new();
    for ForgeReview { comment, state } in reviews {
        let author = &comment.author;
        let is_verdict = !matches!(state, ReviewState::Commented | ReviewState::Pending);
        if is_verdict && (author.is_bot || access::has_write_access(context, author)?) {
            verdicts.insert(&author.login, *state);
            // An author's change requests accumulate. Any other verdict withdraws all of them.
            if *state == ReviewState::ChangesRequested {
                change_requests.push(comment);
            } else {
                change_requests.retain(|earlier| earlier.author.login != author.login);
            }
        }
    }
    let list_logins = |expected| {
        let matching = verdicts.iter().filter(move |&(_, &state)| state == expected);
        matching.map(|(&login, _)| login.clone())
    };
    Ok(ReviewSummary {
        approval_count: list_logins(ReviewState::Approved).count(),
        change_requesters: list_logins(ReviewState::ChangesRequested).collect(),
        change_request_ids: change_requests.iter().map(|review| review.id).collect(),
    })
}

/// Sends no request if all `reviews` are shipctl's own and the forge reports no line comments.
fn fetch_line_comments(
    context: &ForgeContext,
    pull_request: &PullRequestDetails,
    reviews: &[ForgeReview],
) -> Result<Vec<LineComment>> {
    let has_user_review = reviews.iter().any(|review| !marker::has_marker(&review.comment.body));
    if !has_user_review && !pull_request.has_line_comments {
        return Ok(Vec::new());
    }
    let line_comments = context.client.list_line_comments(pull_request.number);
    Ok(line_comments.ignore_rejection()?.unwrap_or_default())
}

/// Merges the three lists, oldest first.
fn build_timeline<'a>(
    comments: &'a [ForgeComment],
    reviews: &'a [ForgeReview],
    line_comments: &'a [LineComment],
    summary: &ReviewSummary,
) -> Vec<TimelineEntry<'a>> {
    let get_review_effect = |id| match reviews.iter().find(|review| review.comment.id == id) {
        _ if summary.change_request_ids.contains(&id) => CommentEffect::ChangeRequest,
        Some(review) if review.state != ReviewState::Commented => CommentEffect::Ignored,
        _ => CommentEffect::Reply,
    };
    let comment_entries = comments.iter().map(|comment| TimelineEntry {
        id_prefix: "comment",
        comment,
        location: String::new(),
        effect: CommentEffect::Reply,
    });
    let review_entries = reviews.iter().map(|review| TimelineEntry {
        id_prefix: "review",
        comment: &review.comment,
        location: String::new(),
        effect: get_review_effect(review.comment.id),
    });
    let line_entries = line_comments.iter().map(|line_comment| TimelineEntry {
        id_prefix: "line",
        comment: &line_comment.comment,
        location: format_location(line_comment),
        effect: line_comment.review_id.map_or(CommentEffect::Reply, get_review_effect),
    });
    let mut timeline: Vec<_> = comment_entries.chain(review_entries).chain(line_entries).collect();
    timeline.sort_by_key(|entry| entry.comment.created_at);
    timeline
}

fn format_location(line_comment: &LineComment) -> String {
    match (line_comment.path.as_deref().map(text::strip_control_characters), line_comment.line) {
        (Some(path), Some(line)) => format!("{path}:{line}: "),
        (Some(path), None) => format!("{path}: "),
        (None, _) => String::new(),
    }
}

/// Returns `None` if `body` is blank or is shipctl's own. shipctl posts as its user, so only the marker identifies it.
fn extract_user_text(body: &str) -> Option<String> {
    let body = text::strip_control_characters(&text::normalize_text(body));
    let body = body.trim();
    (!body.is_empty() && !marker::has_marker(body)).then(|| body.to_owned())
}

/// The replies before `question_index` predate the question and do not answer it. They are withheld until a later
/// reply exists, and are then ordered after that reply.
fn move_answer_first(
    mut comments: Vec<ReviewComment>,
    question_index: usize,
) -> Vec<ReviewComment> {
    if comments[question_index..].iter().any(|comment| !comment.requests_changes) {
        comments.rotate_left(question_index);
    } else {
        comments.retain(|comment| comment.requests_changes);
    }
    comments
}
