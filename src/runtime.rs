//! The tokio runtime that the whole process shares.
//!
//! shipctl is synchronous, except for its network clients and servers and the runner's wait for
//! events. The runtime starts on first use, on one background thread, and is never shut down.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle};

/// Each running child occupies one blocking thread of the runner.
const MAX_BLOCKING_THREADS: usize = 4096;

static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .build()
        .expect("cannot start the async runtime");
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

/// Returns the handle for spawning tasks. Tasks share one thread, so they must not block.
pub(crate) fn get_handle() -> &'static Handle {
    &RUNTIME
}

/// Runs `future` on the calling thread until it completes. Panics if called from async code.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}
