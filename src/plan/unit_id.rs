//! Compares unit ids. `U1`, `U01`, `u1` and `1` are spellings of one id.

use crate::ids::UnitId;

/// Whether `input`, from a user or an agent, is a spelling of `id`.
pub(crate) fn matches_unit_id(id: &UnitId, input: &str) -> bool {
    normalize_id(id) == normalize_spelling(input.trim())
}

/// Returns a key that is equal for every spelling of `id`.
pub(crate) fn normalize_id(id: &UnitId) -> String {
    normalize_spelling(id.as_str())
}

/// Normalizes `number` for comparison: `04A` and `4a` are equal.
pub(crate) fn normalize_number(number: &str) -> String {
    let zero_count = number.len() - number.trim_start_matches('0').len();
    let keeps_one_zero =
        !number[zero_count..].starts_with(|character: char| character.is_ascii_digit());
    number[zero_count.saturating_sub(usize::from(keeps_one_zero))..].to_ascii_lowercase()
}

fn normalize_spelling(id: &str) -> String {
    normalize_number(id.strip_prefix(['U', 'u']).unwrap_or(id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefix_case_and_leading_zeros_are_ignored() {
        for (id, input, expected) in [
            ("U1", "U01", true),
            ("U01", "U1", true),
            ("U01", " 1 ", true),
            ("U4a", "u04A", true),
            ("U0", "00", true),
            ("UB", "b", true),
            ("U1", "U10", false),
            ("U1", "U1a", false),
            ("U1", "UU1", false),
            ("U0", "", false),
        ] {
            assert_eq!(matches_unit_id(&UnitId::new(id), input), expected, "{id} {input}");
        }
    }
}
