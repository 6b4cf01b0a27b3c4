//! The clock of plugins' time limits. It stands still while a busy or throttled machine has a thread wait.

use std::time::Duration;

/// What the calling thread has used. A plugin runs on the thread that calls it.
pub(crate) fn of_thread() -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a live `timespec`. Every supported system has this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
