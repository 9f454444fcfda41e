//! Computes the edits between two versions of a file, for tree-sitter's incremental parsing.

use imara_diff::{Algorithm, Diff, InternedInput};
use tree_sitter::{InputEdit, Point};

/// Returns the edits in file order. Each one's positions assume that the previous edits are
/// applied.
pub(crate) fn compute_edits(texts: [&str; 2]) -> Vec<InputEdit> {
    let [before, after] = texts.map(find_line_starts);
    let mut input = InternedInput::default();
    input.update_before(before.windows(2).map(|pair| &texts[0][pair[0].byte..pair[1].byte]));
    input.update_after(after.windows(2).map(|pair| &texts[1][pair[0].byte..pair[1].byte]));
    let diff = Diff::compute(Algorithm::Myers, &input);
    let to_input_edit = |hunk: imara_diff::Hunk| {
        let [old, old_end] =
            [hunk.before.start, hunk.before.end].map(|index| before[index as usize]);
        let [new, new_end] = [hunk.after.start, hunk.after.end].map(|index| after[index as usize]);
        InputEdit {
            start_byte: new.byte,
            old_end_byte: new.byte + old_end.byte - old.byte,
            new_end_byte: new_end.byte,
            start_position: new.point,
            old_end_position: Point::new(
                new.point.row + old_end.point.row - old.point.row,
                old_end.point.column,
            ),
            new_end_position: new_end.point,
        }
    };
    diff.hunks().map(to_input_edit).collect()
}

#[derive(Clone, Copy)]
struct TextPosition {
    byte: usize,
    point: Point,
}

/// Where each line that is not empty starts, and where the text ends. Folding leaves many empty
/// lines, which would only slow the comparison.
fn find_line_starts(text: &str) -> Vec<TextPosition> {
    let mut last = TextPosition { byte: 0, point: Point::default() };
    let mut positions = vec![last];
    for end in memchr::memchr_iter(b'\n', text.as_bytes()) {
        last = TextPosition { byte: end + 1, point: Point::new(last.point.row + 1, 0) };
        if text.as_bytes().get(last.byte).is_some_and(|&next| next != b'\n') {
            positions.push(last);
        }
    }
    let end = TextPosition {
        byte: text.len(),
        point: Point::new(last.point.row, text.len() - last.byte),
    };
    positions.extend((!text.is_empty()).then_some(end));
    positions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn incremental_parse_equals_full_parse() {
        let lines = [
            "\n",
            "\n",
            "a = 1\n",
            "assert é(b)\n",
            "if c:\n    d()\n",
            "e()\r\n",
            "f = '''\n'''\n",
        ];
        let mut parser = tree_sitter::Parser::new();
        parser.set_language(&tree_sitter_python::LANGUAGE.into()).unwrap();
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let [before, after] = [(); 2].map(|()| {
                let text: String = (0..rng.usize(..12)).filter_map(|_| rng.choice(lines)).collect();
                if rng.bool() { text.trim_end().to_owned() } else { text }
            });
            let mut edited = parser.parse(&before, None).unwrap();
            compute_edits([&before, &after]).iter().for_each(|edit| edited.edit(edit));
            let [reused, fresh] = [Some(&edited), None].map(|old_tree| {
                let tree = parser.parse(&after, old_tree).unwrap();
                let root = tree.root_node();
                (
                    root.to_sexp(),
                    Vec::from_iter(root.children(&mut root.walk()).map(|node| node.range())),
                )
            });
            assert_eq!(reused, fresh, "{before:?} to {after:?}");
        }
    }
}
