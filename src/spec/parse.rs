//! Parses one spec's markdown.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::model::{CoveredPath, Proof, ProofRow, Spec, SpecItem};
use crate::text;

impl Spec {
    pub(crate) fn parse(path: &str, markdown: &str) -> Self {
        let source = text::normalize_text(markdown);
        let mut parser = SpecParser {
            source: &source,
            line_starts: source.match_indices('\n').map(|(end, _)| end + 1).collect(),
            ..SpecParser::default()
        };
        let options = Options::ENABLE_TABLES | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
        for (event, span) in Parser::new_ext(&source, options).into_offset_iter() {
            parser.handle_event(event, span);
        }
        let SpecParser { covered_paths, behaviours, other_items, rows, .. } = parser;
        let items = if behaviours.is_empty() { other_items } else { behaviours };
        Self { path: path.to_owned(), covered_paths, items, rows }
    }
}

#[derive(Default)]
struct SpecParser<'a> {
    source: &'a str,
    line_starts: Vec<usize>,
    covered_paths: Vec<CoveredPath>,
    /// The numbered items under a heading about behaviour. Where there are any, only they count.
    behaviours: Vec<SpecItem>,
    other_items: Vec<SpecItem>,
    rows: Vec<ProofRow>,
    /// The level of the behaviour heading that is open.
    behaviour_level: Option<usize>,
    /// For each open list, the minimum number of its next item.
    lists: Vec<Option<u64>>,
    /// The end of the `Code` or `Tests` line that is open.
    path_list_end: usize,
    /// The columns of the criterion and the proof in the open table.
    columns: Option<(usize, usize)>,
    cells: Vec<(&'a str, Vec<String>)>,
    last_file: String,
}

impl SpecParser<'_> {
    fn handle_event(&mut self, event: Event, span: Range<usize>) {
        let source_text = &self.source[span.clone()];
        let line = self.line_starts.partition_point(|&start| start <= span.start) + 1;
        match event {
            Event::Start(Tag::Heading { level, .. }) => {
                let level = level as usize;
                let is_behaviour_heading =
                    level > 1 && source_text.to_lowercase().contains("behavio");
                let outer = self.behaviour_level.filter(|&open_level| open_level < level);
                self.behaviour_level = outer.or(is_behaviour_heading.then_some(level));
            }
            Event::Start(Tag::List(first)) => self.lists.push(first),
            Event::End(TagEnd::List(_)) => drop(self.lists.pop()),
            Event::Start(Tag::Item) => {
                if is_path_list_item(source_text) {
                    self.path_list_end = span.end;
                }
                self.parse_numbered_item(source_text, line);
            }
            Event::Code(code) if span.start < self.path_list_end => {
                self.covered_paths.push(CoveredPath::new(code.trim(), line));
            }
            Event::Code(code) => {
                if let Some((_, codes)) = self.cells.last_mut() {
                    codes.push(code.trim().to_owned());
                }
            }
            Event::Start(Tag::TableCell) => self.cells.push((source_text.trim(), Vec::new())),
            Event::End(TagEnd::TableHead) => {
                let cells = std::mem::take(&mut self.cells);
                let column =
                    |word| cells.iter().position(|(title, _)| title.to_lowercase().contains(word));
                self.columns = column("criteri").zip(column("proof"));
            }
            Event::End(TagEnd::TableRow) => self.parse_row(line),
            _ => {}
        }
    }

    fn parse_numbered_item(&mut self, source_text: &str, line: usize) {
        let [Some(min_number)] = &mut self.lists[..] else { return };
        let Some((digits, text)) = source_text.split_once(['.', ')']) else { return };
        // Authors cite the number they typed, unless they type the same one for every item.
        let number = digits.trim().parse().unwrap_or(*min_number).max(*min_number);
        *min_number = number + 1;
        let item = SpecItem { number: number as u32, text: text.trim().to_owned(), line };
        match self.behaviour_level {
            Some(_) => self.behaviours.push(item),
            None => self.other_items.push(item),
        }
    }

    fn parse_row(&mut self, line: usize) {
        let cells = std::mem::take(&mut self.cells);
        let Some((criterion, proof)) = self.columns else { return };
        let (Some((criterion, _)), Some((proof, codes))) = (cells.get(criterion), cells.get(proof))
        else {
            return;
        };
        let unquoted_proof = (codes.is_empty() && proof.contains("::")).then_some(*proof);
        let source_text = codes.iter().map(String::as_str).chain(unquoted_proof);
        let proofs = source_text.filter_map(|code| self.parse_proof(code)).collect();
        self.rows.push(ProofRow {
            criterion: (*criterion).to_owned(),
            proof: (*proof).to_owned(),
            items: parse_item_numbers(criterion),
            proofs,
            line,
        });
    }

    /// A proof cell may also quote commands and names, which are not proofs.
    fn parse_proof(&mut self, code: &str) -> Option<Proof> {
        let mut parts = code.split("::").map(str::trim);
        let file = parts.next()?.trim_start_matches("./");
        let names: Vec<_> = parts.map(str::to_owned).collect();
        let is_file = if names.is_empty() {
            file.contains('.')
                && file.contains('/')
                && !file.contains([' ', ':'])
                && !file.starts_with(['/', '~'])
        } else {
            file.contains('.') && !file.split('/').next().is_some_and(|top| top.contains(' '))
        };
        if is_file {
            file.clone_into(&mut self.last_file);
        }
        (is_file || file.is_empty() && !names.is_empty())
            .then(|| Proof { file: self.last_file.clone(), names })
    }
}

/// Whether a list item opens with `**Code**:`, `**Tests:**` or the like.
fn is_path_list_item(item: &str) -> bool {
    let label = item.split_once(':').map_or("", |(label, _)| label);
    let label = label.trim_matches(['-', '*', '+', '_', ' ', '\t']);
    ["code", "tests", "test"].iter().any(|candidate| label.eq_ignore_ascii_case(candidate))
}

/// The numbers in `item 2`, `items 2 and 4` or `items 2-4, 7`.
pub(crate) fn parse_item_numbers(criterion: &str) -> Vec<u32> {
    let spaced = criterion.to_lowercase().replace(['-', '–', '—'], " to ");
    let (mut numbers, mut in_list, mut in_range) = (Vec::<u32>::new(), false, false);
    for word in spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        match (word, word.parse::<u16>()) {
            ("item" | "items", _) => (in_list, in_range) = (true, false),
            ("to" | "through", _) => in_range = true,
            ("and", _) => {}
            (_, Ok(number)) if in_list => {
                let after = numbers.last().filter(|_| in_range).map(|last| last + 1);
                numbers.extend(after.unwrap_or(number.into())..=number.into());
                in_range = false;
            }
            _ => in_list = false,
        }
    }
    numbers
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::SpecSet;

    const LIMITS_SPEC: &str = "\u{feff}# Limits\r\n
- **Code**: `src/limit.ts`, `src/store/`
- **tests:** `src/*.test.ts`,
  `app/[id]/page.test.tsx`
- **Docs**: `README.md`

1. Read this first.

## Behavior

1. Counts requests.
1. Answers `429`.
   1. With a header.

```md
- **Code**: `quoted.ts`
```

## Proofs

| Criterion | Proof |
|---|---|
| item 1 | `src/limit.test.ts::limit::counts`, `::limit::*` |
| Refuses (items 1-2) with 429 | `::limit::a \\| b`, or run `npm test` |
";

    #[test]
    fn covered_path_includes_descendants() {
        let specs: SpecSet =
            [Spec::parse("docs/specs/limits.md", LIMITS_SPEC)].into_iter().collect();
        for path in ["src/limit.ts", "src/store/a/b.ts", "src/a.test.ts", "app/[id]/page.test.tsx"]
        {
            assert_eq!(specs.find_covering(path).count(), 1, "{path}");
        }
        for path in ["src/limit.tsx", "src/a/b.test.ts", "README.md", "quoted.ts"] {
            assert_eq!(specs.find_covering(path).count(), 0, "{path}");
        }
        assert!(
            specs.find_by_name("Limits.md").is_some()
                && specs.find_by_name("../specs/limits.md").is_some()
        );
        assert!(specs.find_by_name("its.md").is_none());
    }

    #[test]
    fn rows_bind_items_to_proofs() {
        let spec = Spec::parse("limits.md", LIMITS_SPEC);
        assert_eq!(spec.items.len(), 2);
        assert_eq!(spec.find_item(1).unwrap().text, "Counts requests.");
        assert_eq!(spec.find_item(2).unwrap().line, 13);
        let list_proofs = |item| -> Vec<_> {
            spec.find_rows_for_item(item)
                .flat_map(|row| &row.proofs)
                .map(Proof::to_string)
                .collect()
        };
        assert_eq!(list_proofs(2), ["src/limit.test.ts::limit::a | b"]);
        assert_eq!(list_proofs(1)[1], "src/limit.test.ts::limit::*");
    }

    #[test]
    fn parses_item_lists_and_ranges() {
        assert_eq!(parse_item_numbers("Items 2–4, 7 and 9 give 429; item 11"), [2, 3, 4, 7, 9, 11]);
    }
}
