//! Runs a plugin from the host call of another, which may be deep in its thread's stack.

use anyhow::{Result, anyhow};
use tokio::runtime::Handle;

/// A plugin's own stack, and the host's around it.
const STACK_BYTES: usize = 8 << 20;

pub fn on_own_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    let (work, runtime) = (belay_budget::carry(work), Handle::try_current().ok());
    let run = move || {
        let _entered = runtime.as_ref().map(Handle::enter);
        work()
    };
    // It may wait for a server, whose connection needs the runtime's threads.
    tokio::task::block_in_place(|| {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
            (thread.spawn_scoped(scope, run)?.join())
                .map_err(|_| anyhow!("a plugin's thread has failed"))
        })
    })
}
