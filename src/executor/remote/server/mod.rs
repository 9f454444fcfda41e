//! The server: `shipctl serve` handles requests from stdin until the connection closes.
//!
//! Supervisors are detached from the server, so it may exit at any time.

mod handlers;
mod mirror;
mod pod_init;

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result};
use serde::Serialize;

pub(crate) use self::pod_init::run_pod_init;
use super::mutex::lock_ignoring_poison;
use super::protocol::{Envelope, GREETING, RemoteRequest, RemoteResponse, RequestBody, VERSION};
use crate::error;
use crate::executor::job::Executor;
use crate::executor::local::LocalExecutor;
use crate::executor::source_repository::{SourceRepository, get_state_home};
use crate::executor::{confinement, lfs, sandbox, workspace};

type HandlerOutput = (serde_json::Value, Option<File>);

pub(crate) fn run_server() -> Result<()> {
    let mut output = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    output.write_all(format!("\n{GREETING}{VERSION}\n").as_bytes())?;
    let output = Arc::new(Mutex::new(output));
    let mut input = BufReader::new(std::io::stdin());
    let mut executors = HashMap::new();
    // The body is parsed separately from the envelope, so a request from a different build gets an
    // error response.
    while let Ok(Envelope { id, body, attachment }) = Envelope::read_from(&mut input) {
        let request =
            serde_json::from_value(body).map(|RemoteRequest { scope, body: request_body }| {
                let source = SourceRepository::for_mirror(
                    &sandbox::canonicalize_lenient(&get_state_home()),
                    &scope.repository_id,
                );
                let create_executor = || Arc::new(LocalExecutor::new(source, &scope.ledger_id));
                let entry = executors.entry((scope.repository_id.clone(), scope.ledger_id.clone()));
                (Arc::clone(entry.or_insert_with(create_executor)), request_body)
            });
        let output = Arc::clone(&output);
        thread::Builder::new().spawn(move || {
            let result = (request.context("the two machines have different builds of shipctl"))
                .and_then(|(executor, request_body)| {
                    handle_request(&executor, request_body, attachment)
                });
            let (body, attachment): (RemoteResponse, _) = match result {
                Ok((value, attachment)) => (Ok(value), attachment),
                Err(error) => (Err(error::format_with_hint(&error)), None),
            };
            if (Envelope { id, body, attachment })
                .write_to(&mut *lock_ignoring_poison(&output))
                .is_err()
            {
                std::process::exit(1);
            }
        })?;
    }
    Ok(())
}

fn handle_request(
    executor: &LocalExecutor,
    request_body: RequestBody,
    attachment: Option<File>,
) -> Result<HandlerOutput> {
    let source = &executor.source;
    let missing_attachment = "the attachment is missing";
    match request_body {
        RequestBody::CheckSandbox(sandbox) => {
            mirror::check_git()?;
            respond(confinement::check_confinement(source, &sandbox)?)
        }
        RequestBody::ListHeads { sha256 } => respond(mirror::list_heads(source, sha256)?),
        RequestBody::ImportPack(manifest) => respond(mirror::import_pack(
            source,
            &manifest,
            attachment.context(missing_attachment)?,
        )?),
        RequestBody::FindMissingLfs(mut ids) => {
            ids.retain(|id| lfs::get_object_path(source, id).is_ok_and(|path| !path.exists()));
            respond(ids)
        }
        RequestBody::PutLfsObject(id) => {
            respond(lfs::store_object(source, &id, attachment.context(missing_attachment)?)?)
        }
        RequestBody::GetLfsObject(id) => {
            respond_with_attachment(((), File::open(lfs::get_object_path(source, &id)?).ok()))
        }
        RequestBody::PutCheckoutFile { key, path, kind } => respond(handlers::put_checkout_file(
            &executor.get_step_directory(&key),
            &path,
            kind,
            attachment,
        )?),
        RequestBody::GetStepFile { key, name } => respond_with_attachment((
            (),
            File::open(executor.get_step_directory(&key).path.join(name)).ok(),
        )),
        RequestBody::StartChild(start_request) => {
            respond(handlers::start_child(executor, *start_request)?)
        }
        RequestBody::SendMessages { key, messages } => {
            respond(handlers::append_messages(&executor.get_step_directory(&key), &messages)?)
        }
        RequestBody::PollLog { key, offset, timeout_seconds } => respond_with_attachment(
            handlers::poll_log(&executor.get_step_directory(&key), offset, timeout_seconds)?,
        ),
        RequestBody::CreateCheckpoint { key, previous } => {
            respond_with_attachment(handlers::create_checkpoint(executor, &key, previous)?)
        }
        RequestBody::CollectResult(key) => {
            respond_with_attachment(handlers::collect_result(executor, &key)?)
        }
        RequestBody::DeleteStep(key) => {
            respond(handlers::delete_step(&executor.get_step_directory(&key))?)
        }
        RequestBody::ReleaseWorkspace(unit) => respond(executor.release_workspace(&unit)?),
        RequestBody::ListUnits => respond(workspace::list_units(source)),
        RequestBody::CleanMirror { retained_units } => {
            respond(mirror::clean_mirror(source, &retained_units)?)
        }
    }
}

fn respond(value: impl Serialize) -> Result<HandlerOutput> {
    respond_with_attachment((value, None))
}

fn respond_with_attachment(
    (value, attachment): (impl Serialize, Option<File>),
) -> Result<HandlerOutput> {
    Ok((serde_json::to_value(value)?, attachment))
}
