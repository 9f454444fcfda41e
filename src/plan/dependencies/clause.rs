//! Splits the prose of a field into clauses.

use std::ops::Range;

use super::id_references;
use crate::plan::markdown::token::ProseToken;

pub(crate) struct Clause {
    pub tokens: Range<usize>,
    /// Whether it is part of the list that the field starts with.
    pub is_leading: bool,
    pub is_parenthesized: bool,
    /// Whether it follows a closing parenthesis in the same sentence.
    pub follows_parenthesis: bool,
}

/// Splits at parentheses, at sentence ends, and at a comma that does not continue a list of ids.
pub(crate) fn split_clauses(tokens: &[ProseToken]) -> Vec<Clause> {
    let (mut clauses, mut start, mut depth, mut is_leading) = (Vec::new(), 0, 0_usize, true);
    for index in 0..=tokens.len() {
        let next = tokens.get(index + 1);
        let punctuation = tokens.get(index).map_or("\n", |token| token.lowercase.as_str());
        let is_separated = next.is_none_or(|next| {
            next.follows_space || !next.is_word() || !tokens[index].raw.is_ascii()
        });
        let is_numbered = |token: &ProseToken| {
            token.as_number().is_some() || token.split_prefixed_number().is_some()
        };
        let after_id = index > 0 && is_numbered(&tokens[index - 1]);
        let ends_sentence = match punctuation {
            ";" | "\n" => true,
            "." => is_separated,
            "—" | "–" | "-" => {
                let is_range = after_id && next.is_some_and(is_numbered);
                !is_range && (punctuation == "—" || (is_separated && tokens[index].follows_space))
            }
            _ => false,
        };
        let starts_noun_phrase = |index: usize| {
            tokens.get(index).is_some_and(|word| {
                word.is_any_of(&["the", "a", "an"]) && word.as_letter().is_none()
            })
        };
        let ends_list = after_id
            && match punctuation {
                "," if next.is_some_and(|next| next.is_any_of(&["and", "or"])) => {
                    starts_noun_phrase(index + 2)
                }
                "," => {
                    id_references::parse_id(tokens, index + 1).is_none()
                        && !next.is_some_and(|next| is_numbered(next) || next.as_letter().is_some())
                }
                "and" | "plus" => starts_noun_phrase(index + 1),
                _ => false,
            };
        if !(ends_sentence || ends_list || matches!(punctuation, "(" | ")")) {
            continue;
        }
        let first = (start..index).find(|&first| !tokens[first].is_any_of(&[",", "and", "+", "&"]));
        if let Some(first) = first {
            clauses.push(Clause {
                tokens: first..index,
                is_leading: is_leading && depth == 0,
                is_parenthesized: depth > 0,
                follows_parenthesis: depth == 0 && start > 0 && tokens[start - 1].is_any_of(&[")"]),
            });
        }
        start = index + 1;
        match punctuation {
            "(" => depth += 1,
            ")" => depth = depth.saturating_sub(1),
            "\n" => (depth, is_leading) = (0, true),
            _ if ends_sentence && depth == 0 => is_leading = false,
            _ => {}
        }
    }
    clauses
}
