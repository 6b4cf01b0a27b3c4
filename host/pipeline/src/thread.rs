//! Runs work that may block on a thread of its own.
//!
//! The pipeline calls plugins and reads input of any size in between its requests. On the shared
//! threads that would hold up watches and the renewals of Leases and locks.

use anyhow::{Context, Result};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

/// A plugin may use 1 MiB of it. What is not touched costs nothing.
const STACK_BYTES: usize = 8 << 20;

/// The future need not be `Send`, and runs to its end even if the caller stops waiting.
pub async fn on_own_thread<T: Send + 'static, F: Future<Output = Result<T>>>(
    work: impl FnOnce() -> F + Send + 'static,
) -> Result<T> {
    let (runtime, (sender, answer)) = (Handle::current(), oneshot::channel());
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    let run = belay_budget::carry(move || runtime.block_on(Box::pin(work())));
    (thread.spawn(move || drop(sender.send(run())))).context("cannot start a thread")?;
    answer.await.context("this is a bug in Belay")?
}
