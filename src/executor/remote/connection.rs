//! One connection to `shipctl serve`, shared by any number of threads.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use anyhow::{Context, anyhow};
use serde::de::DeserializeOwned;

use super::error::RemoteError;
use super::mirror_state::MirrorState;
use super::mutex::lock_ignoring_poison;
use super::protocol::{
    Envelope, GREETING, RemoteRequest, RemoteResponse, RequestBody, RequestScope, VERSION,
};
use crate::error::error_with_hint;
use crate::logging::LogError;

pub(crate) struct Connection {
    host: String,
    scope: RequestScope,
    writer: Mutex<Box<dyn Write + Send>>,
    pending_requests: Arc<PendingRequests>,
    next_id: AtomicU64,
    pub mirror_state: Mutex<MirrorState>,
}

/// The response channel of each in-flight request, by id. `None` once the connection is closed.
type PendingRequests = Mutex<Option<HashMap<u64, Sender<Envelope<RemoteResponse>>>>>;

/// The maximum output of a login script before the greeting.
const MAX_PREAMBLE_BYTES: u64 = 1_000_000;

impl Connection {
    /// Reads the server's greeting. Returns `None` if the stream ends before it.
    pub(crate) fn open(
        host: &str,
        scope: &RequestScope,
        reader: impl Read + Send + 'static,
        writer: impl Write + Send + 'static,
    ) -> Result<Option<Arc<Self>>, RemoteError> {
        let mut reader = BufReader::new(reader);
        let mut lines = (&mut reader).take(MAX_PREAMBLE_BYTES).split(b'\n').map_while(Result::ok);
        let version = lines.find_map(|line| {
            Some(String::from_utf8_lossy(&line).split_once(GREETING)?.1.trim().to_owned())
        });
        let Some(version) = version else { return Ok(None) };
        if version != VERSION {
            let version = crate::text::truncate_to_line(&version, 40);
            return Err(RemoteError::Permanent(error_with_hint(
                format!("{host} has shipctl {version}, and this machine has {VERSION}"),
                "install the same version on both",
            )));
        }
        let pending_requests = Arc::new(Mutex::new(Some(HashMap::new())));
        tracing::debug!(host, version, "connected");
        let connection = Self {
            host: host.to_owned(),
            scope: scope.clone(),
            writer: Mutex::new(Box::new(writer)),
            pending_requests: Arc::clone(&pending_requests),
            next_id: AtomicU64::new(0),
            mirror_state: Mutex::default(),
        };
        thread::spawn(move || dispatch_responses(&mut reader, &pending_requests));
        Ok(Some(Arc::new(connection)))
    }

    pub(crate) fn is_open(&self) -> bool {
        lock_ignoring_poison(&self.pending_requests).is_some()
    }

    pub(crate) fn send_request<T: DeserializeOwned>(
        &self,
        body: RequestBody,
    ) -> Result<T, RemoteError> {
        self.send_with_attachment(body, None).map(|(response_body, _)| response_body)
    }

    /// Sends a request with an optional attachment, and returns the response and its attachment.
    pub(crate) fn send_with_attachment<T: DeserializeOwned>(
        &self,
        body: RequestBody,
        attachment: Option<File>,
    ) -> Result<(T, Option<File>), RemoteError> {
        let closed_error = || RemoteError::Transient(anyhow!("the connection was closed"));
        let (id, (sender, receiver)) =
            (self.next_id.fetch_add(1, Ordering::SeqCst), mpsc::channel());
        lock_ignoring_poison(&self.pending_requests)
            .as_mut()
            .ok_or_else(closed_error)?
            .insert(id, sender);
        let (host, name, start_time) = (&self.host, body.name(), Instant::now());
        tracing::debug!(host, id, request = name, "sending a request");
        let request =
            Envelope { id, body: RemoteRequest { scope: self.scope.clone(), body }, attachment };
        let mut writer = lock_ignoring_poison(&self.writer);
        if request.write_to(&mut **writer).ok_or_log("send a request").is_none() {
            // The stream is unusable after a partial write.
            *writer = Box::new(std::io::sink());
            lock_ignoring_poison(&self.pending_requests).take();
        }
        drop(writer);
        let response = receiver.recv().map_err(|_| closed_error())?;
        tracing::debug!(host, id, request = name, elapsed = ?start_time.elapsed(), error = response.body.as_ref().err(), "received a response");
        let response_body = response.body.map_err(|cause| anyhow!("{cause}"))?;
        let response_body =
            serde_json::from_value(response_body).context("cannot parse the server's response")?;
        Ok((response_body, response.attachment))
    }
}

fn dispatch_responses(reader: &mut dyn BufRead, pending_requests: &PendingRequests) {
    while let Some(response) =
        Envelope::<RemoteResponse>::read_from(reader).ok_or_log("read a response")
    {
        if let Some(sender) = lock_ignoring_poison(pending_requests)
            .as_mut()
            .and_then(|senders| senders.remove(&response.id))
        {
            sender.send(response).ok();
        }
    }
    lock_ignoring_poison(pending_requests).take();
}
