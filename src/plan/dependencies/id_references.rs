//! Lists of ids in prose: `U1, U3-U5`, `Units 1 and 2`, `US2`, `2.1`, `all prior units`.

use std::ops::Range;

use crate::plan::markdown::label::{self, LabelKind};
use crate::plan::markdown::token::{ProseToken, find_range_end};

/// Ids that are joined into one list, so that the surrounding words apply to all of them.
pub(crate) struct ReferenceList<'a> {
    pub targets: Vec<ReferenceTarget<'a>>,
    pub tokens: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ReferenceTarget<'a> {
    Single(ReferenceId<'a>),
    Range(ReferenceId<'a>, ReferenceId<'a>),
    Previous,
    AllPrior,
    AllOthers,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ReferenceId<'a> {
    pub series: IdSeries,
    pub number: &'a str,
}

/// The numbering that an id belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum IdSeries {
    Label(LabelKind),
    /// A spec-kit user story, `US2`.
    Story,
    /// A spec-kit task checkbox, `T012`.
    Checkbox,
}

/// With `allow_bare_numbers`, `tokens` may start with numbers that have no keyword.
pub(crate) fn find_reference_lists<'a>(
    tokens: &[ProseToken<'a>],
    allow_bare_numbers: bool,
) -> Vec<ReferenceList<'a>> {
    let (mut lists, mut index) = (Vec::new(), 0);
    while index < tokens.len() {
        let parse_leading_number = || {
            parse_bare_id(tokens, index, IdSeries::Label(LabelKind::Bare))
                .filter(|_| allow_bare_numbers && index == 0 && is_standalone_number(tokens, 1))
        };
        let list = match parse_id(tokens, index).or_else(parse_leading_number) {
            Some(first) => Some(parse_list(tokens, index, first)),
            None => parse_collective_reference(tokens, index)
                .filter(|_| lists.is_empty() || tokens[index - 1].is_any_of(&[",", "and"])),
        };
        index = list.as_ref().map_or(index + 1, |list| list.tokens.end);
        lists.extend(list);
    }
    lists
}

/// Parses the id that starts at `tokens[index]`. Returns it with the index of the next token.
pub(crate) fn parse_id<'a>(
    tokens: &[ProseToken<'a>],
    index: usize,
) -> Option<(ReferenceId<'a>, usize)> {
    let token = tokens.get(index)?;
    if let Some((prefix, number)) = token.split_prefixed_number() {
        let is_integer_type = prefix == "u"
            && matches!(number, "8" | "16" | "32" | "64" | "128")
            && index > 0
            && !tokens[index - 1].is_any_of(&[",", "and", "-"]);
        return Some((
            ReferenceId {
                series: parse_series(&prefix.to_lowercase()).filter(|_| !is_integer_type)?,
                number,
            },
            index + 1,
        ));
    }
    let series = parse_series(&token.lowercase)?;
    let mut index = index + 1 + usize::from(tokens.get(index + 1)?.is_any_of(&["#", "-"]));
    // As in `U-API-2`.
    if token.raw == "U"
        && tokens.get(index)?.as_number().is_none()
        && tokens.get(index + 1)?.is_any_of(&["-"])
    {
        index += 2;
    }
    let next = tokens.get(index)?;
    let number = next.as_number().or_else(|| {
        next.as_letter().filter(|_| {
            token.raw.len() > 2
                && next.split_prefixed_number().is_none_or(|(prefix, _)| prefix != "U")
        })
    })?;
    Some((ReferenceId { series, number }, index + 1))
}

fn parse_series(word: &str) -> Option<IdSeries> {
    match word {
        "us" | "story" | "stories" => Some(IdSeries::Story),
        "t" => Some(IdSeries::Checkbox),
        "pr" | "prs" => None,
        "group" | "groups" | "section" => Some(IdSeries::Label(LabelKind::Phase)),
        _ => label::find_label_kind(word)
            .or_else(|| label::find_label_kind(word.strip_suffix('s')?))
            .map(IdSeries::Label),
    }
}

fn parse_list<'a>(
    tokens: &[ProseToken<'a>],
    start: usize,
    first: (ReferenceId<'a>, usize),
) -> ReferenceList<'a> {
    let (mut id, mut index) = first;
    let mut targets = Vec::new();
    loop {
        let next =
            |index| parse_id(tokens, index).or_else(|| parse_bare_id(tokens, index, id.series));
        match find_range_end(tokens, index).and_then(next) {
            Some((last, next_index)) => {
                targets.push(ReferenceTarget::Range(id, last));
                index = next_index;
            }
            None => targets.push(ReferenceTarget::Single(id)),
        }
        let is_conjunction = |token: &&ProseToken| {
            token.is_any_of(&[",", "and", "or", "&", "+", "/", "#", "→", "和", "与", "と"])
        };
        let after_conjunction =
            index + tokens[index..].iter().take(2).take_while(is_conjunction).count();
        // After `U1, ` a number may be a quantity instead of an id: "U1, 2 approvals".
        let is_id = |&(_, next_index): &(ReferenceId, usize)| {
            tokens[start].is_word()
                && (tokens[start].split_prefixed_number().is_none()
                    || is_standalone_number(tokens, next_index))
        };
        match parse_id(tokens, after_conjunction)
            .or_else(|| parse_bare_id(tokens, after_conjunction, id.series).filter(is_id))
        {
            Some(next_id) if after_conjunction > index => (id, index) = next_id,
            _ => return ReferenceList { targets, tokens: start..index },
        }
    }
}

/// Parses a number without a keyword, unless it starts a date.
fn parse_bare_id<'a>(
    tokens: &[ProseToken<'a>],
    index: usize,
    series: IdSeries,
) -> Option<(ReferenceId<'a>, usize)> {
    let number = tokens.get(index)?.as_number()?;
    let is_date_separator = |index: usize| {
        tokens.get(index).is_some_and(|token| token.is_any_of(&["-", "/"]) && !token.follows_space)
    };
    let is_date = number.len() == 4 && is_date_separator(index + 1) && is_date_separator(index + 3);
    (!is_date).then_some((ReferenceId { series, number }, index + 1))
}

fn is_standalone_number(tokens: &[ProseToken], next_index: usize) -> bool {
    tokens.get(next_index).is_none_or(|next| {
        !next.is_word() || next.is_any_of(&["and", "to", "through", "must", "complete"])
    })
}

/// Parses phrases such as "all prior units", "everything above" and "the previous task".
fn parse_collective_reference<'a>(
    tokens: &[ProseToken],
    index: usize,
) -> Option<ReferenceList<'a>> {
    let earlier_keywords = ["prior", "previous", "preceding", "earlier", "above"];
    let next_tokens = &tokens[index + 1..tokens.len().min(index + 4)];
    let keyword_offset =
        next_tokens.iter().position(|word| parse_series(&word.lowercase).is_some());
    let target = if tokens[index].is_any_of(&["all", "every", "everything", "全部", "所有"]) {
        let is_numbered = keyword_offset
            .is_some_and(|keyword_offset| parse_id(tokens, index + 1 + keyword_offset).is_some());
        let is_collective = keyword_offset.is_some()
            || next_tokens.iter().any(|word| {
                word.is_any_of(&earlier_keywords) || word.is_any_of(&["else", "others"])
            });
        let includes_later_units = next_tokens
            .iter()
            .any(|word| word.is_any_of(&["other", "others", "else", "remaining"]));
        (!is_numbered && (is_collective || tokens.len() == 1)).then_some(
            if includes_later_units {
                ReferenceTarget::AllOthers
            } else {
                ReferenceTarget::AllPrior
            },
        )?
    } else if tokens[index].is_any_of(&earlier_keywords) && keyword_offset == Some(0) {
        if next_tokens[0].lowercase.ends_with('s') {
            ReferenceTarget::AllPrior
        } else {
            ReferenceTarget::Previous
        }
    } else {
        return None;
    };
    Some(ReferenceList {
        targets: vec![target],
        tokens: index..index + 1 + keyword_offset.map_or(0, |keyword_offset| keyword_offset + 1),
    })
}
