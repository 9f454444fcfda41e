//! Package managers, scripts and workspaces.

use super::{WORKFLOW_PATH, detect_commands, format_workflow};

#[test]
fn pinned_package_manager_overrides_the_lockfile() {
    for (pin, lockfile, expected_setup, expected_gate) in [
        ("pnpm@10.1.0", "yarn.lock", "pnpm install --no-frozen-lockfile", "pnpm: pnpm test"),
        ("yarn@4.4.1", "yarn.lock", "yarn install --immutable", "yarn: yarn test"),
        ("yarn@1.22.22", "yarn.lock", "yarn install --frozen-lockfile", "yarn: yarn test"),
        ("", "bun.lock", "bun install --frozen-lockfile", "bun: bun run test"),
    ] {
        let package = format!(
            r#"{{"packageManager": "{pin}", "scripts": {{"test": "vitest"}}, "dependencies": {{}}}}"#
        );
        let detection = detect_commands(&[("package.json", &package), (lockfile, "")]);
        assert_eq!(detection.setup, [expected_setup]);
        assert_eq!(detection.gates, [expected_gate]);
    }
}

#[test]
fn check_that_rewrites_files_or_is_already_called_is_not_a_gate() {
    let package = r#"{"scripts": {"//": ["a comment"], "test": "run-s test:*", "test:types": "tsc",
        "lint": "npm run lint:js", "lint:js": "eslint --fix .", "format:check": "prettier -c ."}}"#;
    let detection = detect_commands(&[("package.json", package)]);
    assert_eq!(detection.gates, ["npm: npm test", "npm-format:check: npm run format:check"]);
}

#[test]
fn build_precedes_tests_only_if_it_does_in_ci() {
    let package = r#"{"scripts": {"test": "vitest", "build": "tsc"}}"#;
    let detect_gates = |scripts: &[&str]| {
        detect_commands(&[("package.json", package), (WORKFLOW_PATH, &format_workflow(scripts))])
            .gates
    };
    assert_eq!(detect_gates(&["npm run build", "npm t"]), ["npm: npm run build && npm test"]);
    assert_eq!(
        detect_gates(&["npm test", "npm run build"]),
        ["npm: npm test", "npm-build: npm run build"]
    );
    assert_eq!(detect_gates(&["npm test"]), ["npm: npm test"]);
}

#[test]
fn workspace_without_root_scripts_runs_those_of_its_members() {
    let detection = detect_commands(&[
        ("package.json", "{}"),
        ("pnpm-lock.yaml", ""),
        ("pnpm-workspace.yaml", "packages: ['packages/*', '!packages/old']"),
        ("packages/a/package.json", r#"{"scripts": {"test": "vitest", "build": "tsc"}}"#),
        ("packages/old/package.json", r#"{"scripts": {"lint": "eslint"}}"#),
    ]);
    assert_eq!(detection.setup, ["pnpm install --frozen-lockfile"]);
    assert_eq!(detection.gates, ["pnpm: pnpm --recursive run build && pnpm --recursive run test"]);
}

#[test]
fn init_does_not_make_a_detected_lint_required() {
    let package = r#"{"scripts": {"test": "vitest", "lint": "eslint"}, "dependencies": {}}"#;
    let detection = detect_commands(&[("package.json", package)]);
    assert_eq!(detection.gates, ["npm: npm test", "npm-lint: npm run lint"]);
    assert_eq!((detection.config.gates, detection.config.setup), (None, None));
}
