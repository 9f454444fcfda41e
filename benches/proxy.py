#!/usr/bin/env python3
"""Measures the latency that the model proxy adds to a call, and the duration of the tool hook.

usage: benches/proxy.py [SHIPCTL]

Runs a real unit whose agent is this file, installed as `claude`. The agent alternately sends the same
request to a mock provider directly and through the proxy, and returns the timings as its question.
"""
import http.client, http.server, json, os, pathlib, statistics, subprocess, sys, tempfile, threading, time
from collections.abc import Callable

CALL_COUNT = 300
REQUEST_SIZES_KB = (10, 400, 4000)
DELTA_EVENT = b'data: {"type":"content_block_delta","delta":{"type":"text_delta","text":"word "}}\n\n'
RESPONSE_BODY = DELTA_EVENT * 500 + b'data: {"usage":{"input_tokens":1,"output_tokens":1}}\n\n'


class MockProvider(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(RESPONSE_BODY), RESPONSE_BODY))


def measure_ms(operation: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    operation()
    return (time.perf_counter() - start_time) * 1000


def send_request(connection: http.client.HTTPConnection, body: bytes) -> None:
    connection.request("POST", "/v1/messages", body, {"x-api-key": os.environ["ANTHROPIC_API_KEY"]})
    assert connection.getresponse().read() == RESPONSE_BODY


def format_summary(durations_ms: list[float]) -> str:
    return f"median {statistics.median(durations_ms):.2f} ms, p95 {statistics.quantiles(durations_ms, n=20)[-1]:.2f} ms"


def run_stub_agent() -> None:
    direct, proxied = (
        http.client.HTTPConnection(os.environ[name].removeprefix("http://"))
        for name in ("PROVIDER", "ANTHROPIC_BASE_URL")
    )
    lines = []
    for size in REQUEST_SIZES_KB:
        messages = [{"role": "user", "content": 'let a = "b";\n' * 59}] * size
        body = json.dumps({"model": "claude-haiku-4-5", "max_tokens": 9999, "messages": messages}).encode()
        overheads_ms = [
            measure_ms(lambda: send_request(proxied, body)) - measure_ms(lambda: send_request(direct, body))
            for _ in range(CALL_COUNT)
        ]
        lines.append(f"proxy adds, {len(body) // 1000} kB request: {format_summary(overheads_ms)}")
    settings = json.loads(pathlib.Path(sys.argv[sys.argv.index("--settings") + 1]).read_text())
    hook = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    tool_call = json.dumps({"tool_name": "Bash", "tool_input": {"command": "cd src && cargo test 2>&1 | tail"}})
    run_hook = lambda: subprocess.run(hook, shell=True, input=tool_call, text=True, check=True)
    lines.append(f"hook takes: {format_summary([measure_ms(run_hook) for _ in range(CALL_COUNT)])}")
    result = {"handoff": {}, "question": "\n".join(lines)}
    print(json.dumps({"type": "result", "subtype": "success", "is_error": False, "structured_output": result}))


def main() -> None:
    shipctl = os.path.abspath(sys.argv[1] if sys.argv[1:] else "target/release/shipctl")
    provider = http.server.ThreadingHTTPServer(("127.0.0.1", 0), MockProvider)
    threading.Thread(target=provider.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{provider.server_port}"
    with tempfile.TemporaryDirectory() as home:
        repo, claude = pathlib.Path(home, "repo"), pathlib.Path(home, "claude")
        repo.mkdir()
        claude.write_text(f"#!{sys.executable}\n{pathlib.Path(__file__).read_text()}")
        claude.chmod(0o755)
        (repo / ".shipctl.yml").write_text("agents: {claude: {model: haiku, max_tokens: 1000}}\n")
        env = {"HOME": home, "PATH": f"{home}:{os.environ['PATH']}", "PROVIDER": url}
        env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}
        run_command = lambda *args: subprocess.run(args, cwd=repo, env=env, capture_output=True, text=True)
        run_command("sh", "-c", "git init; git config user.name Dev; git config user.email dev@example.com")
        run_command("git", "commit", "--allow-empty", "-m", "Start")
        result = run_command(shipctl, "run", "--task", "Measure")
        assert result.returncode == 3, result.stdout + result.stderr
        print(json.loads(run_command(shipctl, "status", "--json").stdout)["units"][0]["state"]["cause"])


if os.path.basename(sys.argv[0]) == "claude":
    run_stub_agent()
else:
    main()
