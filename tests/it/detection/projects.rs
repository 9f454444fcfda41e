//! Projects in subdirectories, and the ports that `init` proposes.

use super::{WORKFLOW_PATH, detect_commands, format_workflow};

const PACKAGE: &str = r#"{"scripts": {"test": "vitest"}}"#;

#[test]
fn projects_in_subdirectories_are_detected_except_members_and_examples() {
    let detection = detect_commands(&[
        ("my web: app/package.json", PACKAGE),
        ("examples/basic/package.json", PACKAGE),
        ("services/api/Cargo.toml", ""),
        ("services/api/macros/Cargo.toml", ""),
        ("android/settings.gradle.kts", ""),
        ("android/app/build.gradle.kts", ""),
    ]);
    let expected = [
        "my web: app/npm: cd 'my web: app' && npm test",
        "services/api/cargo: cd services/api && cargo test --workspace",
        "android/gradle: cd android && gradle --no-daemon test",
    ];
    assert_eq!(detection.gates, expected);
}

#[test]
fn project_beside_a_tested_root_is_detected_only_if_ci_names_it() {
    let workflow = format_workflow(&["go test ./...", "cd web && npm test", "echo website"]);
    let detection = detect_commands(&[
        ("go.mod", ""),
        ("web/package.json", PACKAGE),
        ("site/package.json", PACKAGE),
        (WORKFLOW_PATH, &workflow),
    ]);
    assert_eq!(detection.gates, ["web/npm: cd web && npm test", "go: go test ./..."]);
}

#[test]
fn invalid_manifests_do_not_fail_detection() {
    let files =
        ["package.json", "pnpm-workspace.yaml", "pyproject.toml", "compose.yml", WORKFLOW_PATH];
    assert!(detect_commands(&files.map(|name| (name, "{[: \"\0"))).gates.is_empty());
}

#[test]
fn init_proposes_service_ports_without_opening_them() {
    let compose = "services:\n  app: {build: ., ports: ['3000:3000']}\n  db:\n    ports:\n    \
                   - 127.0.0.1:5433:5432\n    - ${CACHE_PORT:-6380}:6379\n    - '9000'\n    \
                   - 53:53/udp\n    - {target: 80, published: 8025}\n";
    let env_file = "PORT=3001\nQUEUE=amqp://user:hunter2@localhost:5672\nMYSQL_PORT=3306\n\
                    # OLD_PORT=1\nAPI=https://example.com:8443\n";
    let detection = detect_commands(&[("docker-compose.yml", compose), (".env.test", env_file)]);
    let output = detection.output;
    assert!(output.contains("sandbox: {ports: [3306, 5433, 5672, 6380, 8025]}"), "{output}");
    assert!(detection.config.sandbox.ports.is_empty());
}
