//! Crash injection: lets the recovery tests kill a runner at any ledger write or external effect.
//!
//! In a release build these functions do nothing.

#[cfg(debug_assertions)]
static REMAINING_CRASH_POINTS: std::sync::atomic::AtomicI64 = std::sync::atomic::AtomicI64::new(0);

/// Makes this process kill itself at the crash point whose 1-based index is in `SHIPCTL_CRASH_AT`.
pub(crate) fn init_from_env() {
    #[cfg(debug_assertions)]
    if let Some(number) =
        std::env::var("SHIPCTL_CRASH_AT").ok().and_then(|number| number.parse().ok())
    {
        REMAINING_CRASH_POINTS.store(number, std::sync::atomic::Ordering::SeqCst);
    }
}

/// Calls `effect`, with one crash point before it and one after it.
pub(crate) fn with_crash_points<T>(effect: impl FnOnce() -> T) -> T {
    hit_crash_point();
    let result = effect();
    hit_crash_point();
    result
}

fn hit_crash_point() {
    #[cfg(debug_assertions)]
    if REMAINING_CRASH_POINTS.fetch_sub(1, std::sync::atomic::Ordering::SeqCst) == 1 {
        nix::sys::signal::raise(nix::sys::signal::SIGKILL).ok();
    }
}
