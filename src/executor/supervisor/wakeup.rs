//! The supervisor's stdin is a wakeup pipe: writing a byte to it wakes the event loop.

use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};

use anyhow::Result;
use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

static TERMINATION_REQUESTED: AtomicBool = AtomicBool::new(false);

/// Calls `on_wakeup` on another thread after each write to the pipe and each termination signal.
pub(crate) fn spawn_listener(mut on_wakeup: impl FnMut() + Send + 'static) -> Result<()> {
    let action = SigAction::new(
        SigHandler::Handler(handle_termination_signal),
        SaFlags::SA_RESTART,
        SigSet::empty(),
    );
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP] {
        // SAFETY: the handler only stores to an atomic and calls `write`.
        unsafe { sigaction(signal, &action) }?;
    }
    std::thread::Builder::new().spawn(move || {
        while std::io::stdin().read(&mut [0; 512]).is_ok_and(|byte_count| byte_count > 0) {
            on_wakeup();
        }
    })?;
    Ok(())
}

/// True if the supervisor has received SIGTERM, SIGINT or SIGHUP, as at a shutdown.
pub(crate) fn is_termination_requested() -> bool {
    TERMINATION_REQUESTED.load(Ordering::SeqCst)
}

/// Returns a waker that writes to the pipe from any thread.
pub(crate) fn create_waker() -> Waker {
    struct StdinWaker;
    impl Wake for StdinWaker {
        fn wake(self: std::sync::Arc<Self>) {
            notify_listener();
        }
    }
    std::sync::Arc::new(StdinWaker).into()
}

extern "C" fn handle_termination_signal(_: libc::c_int) {
    TERMINATION_REQUESTED.store(true, Ordering::SeqCst);
    notify_listener();
}

fn notify_listener() {
    // SAFETY: one byte is read from a static string.
    unsafe { libc::write(libc::STDIN_FILENO, c".".as_ptr().cast(), 1) };
}
