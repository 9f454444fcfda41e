//! Tests of a child's network. Every server is a mock that the test starts, and git is the client.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::read_fixture_file;
use crate::support::{PLAN_FILE, ProjectFixture};

/// Answers every request with an empty response. It also serves as the user's proxy.
struct MockServer {
    port: u16,
    request_heads: Arc<Mutex<String>>,
}

impl MockServer {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { port: listener.local_addr().unwrap().port(), request_heads: Arc::default() };
        let request_heads = server.request_heads.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                request_heads.lock().unwrap().push_str(&(head.join("\n") + "\n"));
                stream
                    .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
                    .ok();
            }
        });
        server
    }

    fn get_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    fn get_requests(&self) -> String {
        self.request_heads.lock().unwrap().clone()
    }
}

fn set_sandbox_config(fixture: &mut ProjectFixture, mut config: Value) {
    config["write"] = json!([fixture.script_directory]);
    fixture.set_config("sandbox", config);
}

/// Returns a fixture whose user has `proxy`, which answers for every host.
fn create_proxied_fixture(proxy: &MockServer) -> ProjectFixture {
    let mut fixture = ProjectFixture::new(&["U1"]);
    for name in ["http_proxy", "https_proxy"] {
        let url = proxy.get_url().replace("//", "//dev:dummy-password@");
        fixture.repo.env.insert(name.into(), url.into());
    }
    fixture
}

/// Returns `None` if this machine refuses network namespaces.
fn create_isolated_fixture() -> Option<ProjectFixture> {
    let fixture = ProjectFixture::new(&["U1"]);
    let output = fixture.run_shipctl(&["doctor", "--quick"]);
    let has_namespaces = (output.stdout + &output.stderr).contains("confined by namespaces");
    has_namespaces.then_some(fixture)
}

fn run_coding_script(fixture: &ProjectFixture, script: &str) {
    fixture.script_agent("U1", "coding", &[&format!("{script}\necho done >U1.txt")]);
    fixture.run_plan(&[]).assert_exit_code(0);
}

#[test]
fn requests_use_the_users_proxy_and_are_logged() {
    let proxy = MockServer::start();
    let fixture = create_proxied_fixture(&proxy);
    run_coding_script(
        &fixture,
        "git ls-remote http://plain.test/a; git ls-remote https://tls.test/a; env >$script_directory/env",
    );
    let requests = proxy.get_requests();
    assert!(requests.contains("GET http://plain.test/a/info/refs"), "{requests}");
    assert!(requests.contains("CONNECT tls.test:443"), "{requests}");
    assert!(requests.contains("Basic ZGV2OmR1bW15LXBhc3N3b3Jk"), "{requests}");
    assert!(!read_fixture_file(&fixture, "env").contains("dummy-password"));
    assert!(fixture.read_child_logs().contains("contacted plain.test, tls.test"));
}

#[test]
fn allowlist_has_only_setup_hosts_and_configured_hosts() {
    let proxy = MockServer::start();
    let mut fixture = create_proxied_fixture(&proxy);
    set_sandbox_config(&mut fixture, json!({"network": "allowlist", "hosts": ["*.listed.test"]}));
    fixture.commit_files("Add set-up", &[("setup.sh", "git ls-remote http://registry.test/setup")]);
    fixture.set_config("setup", json!(["sh setup.sh"]));
    fixture.set_config("gates", json!({"test": "git ls-remote http://gate.test/a || true"}));
    run_coding_script(
        &fixture,
        "for host in registry.test a.listed.test other.test; do git ls-remote http://$host/agent; done
         echo 'git ls-remote http://added.test/a || true' >setup.sh",
    );
    let requests = proxy.get_requests();
    for expected in ["registry.test/setup", "registry.test/agent", "a.listed.test/agent"] {
        assert!(requests.contains(expected), "{expected}\n{requests}");
    }
    let logs = fixture.read_child_logs();
    for host in ["other.test", "gate.test", "added.test"] {
        assert!(!requests.contains(host), "{requests}");
        assert!(logs.contains(&format!("the sandbox refused {host}:80")), "{logs}");
    }
}

#[test]
fn gate_failure_after_a_refusal_names_the_setting() {
    let proxy = MockServer::start();
    let mut fixture = create_proxied_fixture(&proxy);
    set_sandbox_config(&mut fixture, json!({"network": "allowlist"}));
    fixture.set_config("gates", json!({"test": "git ls-remote https://api.test/a"}));
    let output = fixture.run_shipctl(&["doctor"]);
    output.assert_exit_code(1).assert_output_contains("`hosts: [\"api.test\"]`");
    assert_eq!(proxy.get_requests(), "");
}

#[test]
fn host_port_is_closed_until_it_is_granted() {
    let Some(mut fixture) = create_isolated_fixture() else { return };
    let server = MockServer::start();
    // With an empty `no_proxy`, git sends even a loopback request to the proxy.
    for prefix in ["", "no_proxy= NO_PROXY="] {
        let command_line = format!("{prefix} git ls-remote {}/a", server.get_url());
        fixture.set_config("gates", json!({"test": command_line}));
        let request_bytes = server.get_requests().len();
        set_sandbox_config(&mut fixture, json!({}));
        let output = fixture.run_shipctl(&["doctor"]).assert_exit_code(1);
        output.assert_output_contains(&format!("`ports: [{}]`", server.port));
        assert_eq!(server.get_requests().len(), request_bytes);

        for config in [json!({"ports": [server.port]}), json!({"network": "open"})] {
            set_sandbox_config(&mut fixture, config);
            fixture.run_shipctl(&["doctor"]).assert_exit_code(0);
        }
    }
}

#[test]
fn local_servers_in_agent_and_package_settings_are_reachable() {
    let (model, registry) = (MockServer::start(), MockServer::start());
    let mut fixture = ProjectFixture::new(&["U1"]);
    let command =
        json!(["sh", fixture.script_directory.join("agent.sh"), fixture.script_directory]);
    fixture.set_config("agents", json!({"scripted": {"command": command, "env": ["MODEL_URL"]}}));
    set_sandbox_config(&mut fixture, json!({"network": "allowlist"}));
    fixture.repo.env.insert("MODEL_URL".into(), model.get_url().into());
    fixture.write_file(
        fixture.root.join("home/.npmrc"),
        format!("registry={}/\n", registry.get_url()),
    );
    run_coding_script(
        &fixture,
        &format!("git ls-remote $MODEL_URL/model; git ls-remote {}/npm", registry.get_url()),
    );
    assert!(model.get_requests().contains("GET /model/"));
    assert!(registry.get_requests().contains("GET /npm/"));
}

#[test]
fn model_proxy_and_tool_hook_listen_on_the_childs_loopback() {
    let provider = MockServer::start();
    let mut fixture = ProjectFixture::new(&["U1"]);
    let script = r#"
        [ "$1" = --version ] && exec echo 99.0.0
        while [ "$1" != --settings ]; do shift; done
        hook=$(grep -o '"command":"[^"]*"' "$2" | cut -d'"' -f4)
        echo '{"tool_name":"Bash","tool_input":{"command":"git push"}}' | sh -c "$hook" 
        bash -c 'exec 3<>/dev/tcp/127.0.0.1/${ANTHROPIC_BASE_URL##*:}
            printf "POST /v1/messages HTTP/1.1\r\nx-api-key: $ANTHROPIC_API_KEY\r\n" >&3
            printf "content-length: 13\r\n\r\n{\"model\":\"m\"}" >&3
            head -n 1 <&3' >STAGE/response
        : >STAGE/U1-coding.held
        exec cat >/dev/null"#;
    let script_directory = fixture.script_directory.to_string_lossy().into_owned();
    fixture.install_stub("claude", &script.replace("STAGE", &script_directory));
    fixture.set_config("agent", "claude");
    fixture.repo.env.insert("ANTHROPIC_BASE_URL".into(), provider.get_url().into());
    fixture.repo.env.insert("ANTHROPIC_API_KEY".into(), "dummy-api-key".into());
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    fixture.wait_until_paused("U1", "coding");
    fixture.run_shipctl(&["stop"]);
    runner.wait();
    assert_eq!(read_fixture_file(&fixture, "response"), "HTTP/1.1 200 OK");
    assert!(provider.get_requests().contains("x-api-key: dummy-api-key"));
    assert!(fixture.read_child_logs().contains(r#""type":"refused""#));
}
