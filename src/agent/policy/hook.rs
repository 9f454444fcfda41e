//! The tool hook: a process that the agent starts before each tool call to query the supervisor's
//! policy.
//!
//! The hook sends the step's token on one line, followed by the call as JSON. The response is
//! `allow` or the reason for the denial.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{ToolCall, ToolPolicy};
use crate::agent::billing::meter::UsageMeter;
use crate::agent::session::Activity;
use crate::logging::LogError;
use crate::process;

/// Agents allow a call when its hook times out, so their timeout must exceed `HOOK_IO_TIMEOUT`.
pub(crate) const AGENT_HOOK_TIMEOUT: Duration = Duration::from_secs(120);
const HOOK_IO_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CALL_BYTES: u64 = 16_000_000;
const ALLOW_RESPONSE: &str = "allow";

/// Sends `call` to the policy server on `port`. Any error blocks the call, and its message is shown
/// to the model.
pub(crate) fn check_tool_call(port: u16, token: &str, call: impl Read) -> Result<()> {
    let response = send_tool_call(port, token, call)
        .ok_or_log("query the policy server")
        .filter(|response| !response.is_empty())
        .context("shipctl's policy server did not respond, so the tool call is refused")?;
    ensure!(response == ALLOW_RESPONSE, "{response}");
    Ok(())
}

fn send_tool_call(port: u16, token: &str, mut call: impl Read) -> std::io::Result<String> {
    let address = (Ipv4Addr::LOCALHOST, port).into();
    let mut stream = std::net::TcpStream::connect_timeout(&address, HOOK_IO_TIMEOUT)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(HOOK_IO_TIMEOUT))?;
    stream.set_write_timeout(Some(HOOK_IO_TIMEOUT))?;
    writeln!(stream, "{token}")?;
    std::io::copy(&mut call, &mut stream)?;
    stream.shutdown(Shutdown::Write)?;
    std::io::read_to_string(stream)
}

/// Builds the shell command that the agent runs as its hook. Only exit code 2 blocks a call, so
/// every failure maps to it.
pub(crate) fn build_hook_command(port: u16, token: &str) -> Result<String> {
    let executable = process::get_executable_path()?;
    let executable = executable.to_string_lossy();
    Ok(format!("{} tool-hook {port} {token} || exit 2", shlex::try_quote(&executable)?))
}

/// The supervisor's end of the hook protocol.
pub(crate) struct PolicyServer {
    pub token: String,
    pub policy: ToolPolicy,
    pub meter: UsageMeter,
}

impl PolicyServer {
    pub(crate) async fn serve_connection(self: Arc<Self>, mut stream: TcpStream) {
        let mut request = Vec::new();
        (&mut stream)
            .take(MAX_CALL_BYTES)
            .read_to_end(&mut request)
            .await
            .ok_or_log("read a hook request");
        if let Some(call) = request.strip_prefix(self.token.as_bytes()) {
            let response =
                self.find_denial_reason(call).unwrap_or_else(|| ALLOW_RESPONSE.to_owned());
            stream.write_all(response.as_bytes()).await.ok_or_log("write a hook response");
        } else {
            tracing::debug!("ignored a hook request with an invalid token");
        }
    }

    fn find_denial_reason(&self, call: &[u8]) -> Option<String> {
        let (tool, reason) = match serde_json::from_slice::<ToolCall>(call) {
            Ok(call) => (call.tool_name.clone(), self.policy.find_denial_reason(&call)),
            Err(error) => {
                tracing::debug!(category = ?error.classify(), "denied a malformed tool call");
                ("unknown".to_owned(), Some(format!("cannot parse the tool call: {error}")))
            }
        };
        let mut meter_state = self.meter.lock();
        meter_state.hook_was_called = true;
        let reason = reason
            .or_else(|| meter_state.is_stopped().then(|| "this step has ended; stop now".into()))?;
        meter_state.log_activity(Activity::ToolDenied { tool, reason: reason.clone() });
        Some(reason)
    }
}
