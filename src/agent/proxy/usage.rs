//! Records a call's usage from the response while it is forwarded.

use serde_json::Value;

use crate::agent::billing::meter::UsageMeter;
use crate::agent::billing::token_usage::UsageAccumulator;

const MAX_EVENT_BYTES: usize = 64_000_000;

/// Records the call's usage when dropped, so that a truncated response is still counted.
pub(crate) struct UsageRecorder {
    meter: UsageMeter,
    model: String,
    is_streamed: bool,
    /// The incomplete line of a streamed response, or the whole body of an unstreamed one.
    pending: Vec<u8>,
    usage: UsageAccumulator,
}

impl UsageRecorder {
    pub(crate) fn new(meter: UsageMeter, model: String, is_streamed: bool) -> Self {
        Self { meter, model, is_streamed, pending: Vec::new(), usage: UsageAccumulator::default() }
    }

    pub(crate) fn process_chunk(&mut self, chunk: &[u8]) {
        for line in chunk.split_inclusive(|&byte| byte == b'\n') {
            if self.pending.len() < MAX_EVENT_BYTES {
                self.pending.extend_from_slice(line);
            }
            if self.is_streamed && line.ends_with(b"\n") {
                self.parse_pending();
            }
        }
    }

    fn parse_pending(&mut self) {
        let text = String::from_utf8_lossy(&self.pending);
        if text.contains("\"usage")
            && let Ok(event) = serde_json::from_str::<Value>(text.trim_start_matches("data:"))
        {
            self.usage.merge_event(&event);
        }
        self.pending.clear();
    }
}

impl Drop for UsageRecorder {
    fn drop(&mut self) {
        self.parse_pending();
        self.meter
            .lock()
            .record_usage(&self.model, std::mem::take(&mut self.usage).into_token_counts());
    }
}
