//! Seeded property tests.

use fastrand::Rng;

use super::*;

struct GeneratedUnit {
    title: String,
    is_done: bool,
    /// Indices of earlier units.
    dependencies: Vec<usize>,
}

/// A unit template and id prefix per dialect. Dialects that have only document order omit
/// `{needs}`.
const DIALECTS: &[(&str, &str)] = &[
    (
        "### U{n}. {title}\n\n- **Goal**: It works.\n- **Dependencies**: {needs}\n- **Status**: {status}\n",
        "U",
    ),
    ("#### U{n} — {title}\n\n**Depends on:** {needs}\n\n**Status:** {status}\n", "U"),
    ("- [{x}] U{n}. **{title}**\n\n**Goal:** It works.\n\n**Dependencies:** {needs}\n", "U"),
    (
        "- [{x}] **Unit {n}: {title}**\n\n\t**GOAL**：It works.\n\n\t**dependencies**： {needs}\n",
        "Unit ",
    ),
    (
        "### Task {n}: {title}\n\n**Files:**\n- Create: `a.py`\n\n- [{x}] **Step 1: Write it**\n\n```python\n# Task 99: no\n```\n",
        "",
    ),
    ("## Task {n}: {title}\n- [x] first\n- [{x}] second\n", ""),
    (
        "## Phase {n}: {title}\n\n- [{x}] T{n}01 [P] Write it\n\n**Checkpoint**: it works\n\n---\n",
        "",
    ),
    ("- [{x}] {n}. {title}\n  - [ ] {n}.1 Write it\n    - _Requirements: 1.2_\n", ""),
    ("## {n}. {title}\n\n- [{x}] {n}.1 Write it\n", ""),
    ("- [{x}] {title}\n  Some detail.\n", ""),
];
const WORDS: &[&str] =
    &["cache", "Añadir", "索引", "кэш", "API", "v2", "a/b", "x..y", "lock", "🚀", "@{u}", "כתב"];

#[test]
fn generated_plan_round_trips_in_every_dialect_and_line_ending() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let generated: Vec<_> = (0..rng.usize(1..14))
            .map(|index| GeneratedUnit {
                title: format!("Add {} {}", rng.choice(WORDS).unwrap(), rng.choice(WORDS).unwrap()),
                is_done: rng.u8(..4) == 0,
                dependencies: (0..index).filter(|_| rng.u8(..3) == 0).collect(),
            })
            .collect();
        for &(template, id_prefix) in DIALECTS {
            let text = render_plan(&generated, template, id_prefix, &mut rng);
            let plan = parse_plan(&text);
            let expected: Vec<_> =
                (1..).zip(&generated).map(|(n, unit)| format!("U{n} {}", unit.title)).collect();
            assert_eq!(
                (format_titles(&plan), format_diagnostics(&plan)),
                (expected, vec![]),
                "{text}"
            );
            for (index, (parsed_dependencies, unit)) in
                plan.build_graph().dependencies.iter().zip(&generated).enumerate()
            {
                let document_order: Vec<_> = index.checked_sub(1).into_iter().collect();
                assert_eq!(
                    parsed_dependencies,
                    if id_prefix.is_empty() { &document_order } else { &unit.dependencies },
                    "{text}"
                );
                assert_eq!(
                    plan.units[index].status == PlanUnitStatus::Done,
                    unit.is_done,
                    "{text}"
                );
            }
            assert_eq!(parse_plan(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), plan);
            let native = parse_plan(&plan.to_markdown());
            assert_eq!(
                (format_titles(&native), native.build_graph().dependencies),
                (format_titles(&plan), plan.build_graph().dependencies)
            );
        }
    }
}

fn render_plan(
    generated: &[GeneratedUnit],
    template: &str,
    id_prefix: &str,
    rng: &mut Rng,
) -> String {
    let units = (1..).zip(generated).map(|(n, unit): (usize, _)| {
        let dependencies: Vec<_> = unit
            .dependencies
            .iter()
            .map(|dependency| format!("{id_prefix}{}", dependency + 1))
            .collect();
        let dependencies = if dependencies.is_empty() {
            "None".to_owned()
        } else {
            dependencies.join(rng.choice([", ", " and ", " (why), "]).unwrap())
        };
        template
            .replace("{n}", &n.to_string())
            .replace("{x}", if unit.is_done { "x" } else { " " })
            .replace("{status}", if unit.is_done { "done" } else { "open" })
            .replace("{needs}", &dependencies)
            .replace("{title}", &unit.title)
    });
    format!("# Made\n\nA summary.\n\n{}", units.collect::<Vec<_>>().join("\n"))
}

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "\n", "\n", "\n", "\n\n", "\n### U", "\n## Phase ", "\n### Task ", "\n- [ ] ", "\n- [x] U", "\n- ", "\n# ", "\n## ", "\n| ",
    "\n**Dependencies:** ", "\nBlocks: ", "\n**Files:** ", "\n**Approach:** ", "\nStatus: ", "\n```", "\n---\n", "\n===", "<!--", "-->",
    "U", "US", "T", "R", "Unit ", "Requirement ", "1", "2", "3", "0", "4a", "99999999999999", "B", ".", ". ", ":", "：", ", ", "-", "–", " ", " ",
    "\t", "(", ")", "（", "**", "_", "`", "|", "~~", "[", "]", "None", "all prior units", "all other units", " and ", " through ", "after ",
    "depends on ", "parallel", "deferred", "done", "failing tests", "final phase", "a.md", "é", "İ", "索", "✅", "\u{a0}", "\r", "\0", "\x1b[2J",
];

#[test]
fn random_text_causes_no_panic_unreported_cycle_or_invalid_branch() {
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let text: String = (0..rng.usize(..120)).map(|_| *rng.choice(FRAGMENTS).unwrap()).collect();
        let plan = parse_plan(&text);
        plan.check_file_overlaps();
        plan.to_markdown();
        for unit in &plan.units {
            plan.context.find_rows(&find_citations(&unit.text));
            find_approach_range(&unit.text)
                .inspect(|range| assert!(unit.text.get(range.clone()).is_some()));
            let branch = plan.format_branch_name(unit).to_string();
            let has_valid_characters = branch.chars().all(|character| {
                character.is_ascii_lowercase()
                    || character.is_ascii_digit()
                    || "/-.".contains(character)
            });
            assert!(
                has_valid_characters && !branch.contains("..") && !branch.ends_with('.'),
                "{branch}"
            );
        }
        if plan.ensure_valid().is_ok() {
            assert_eq!(plan.build_graph().sort_topologically().len(), plan.units.len(), "{text:?}");
        }
    }
}
