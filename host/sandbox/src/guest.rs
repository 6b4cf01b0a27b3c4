//! One call to a plugin: a fresh store, the meters on it, and why it stopped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use wasmtime::{Engine, ResourceLimiter, Store, Trap, UpdateDeadline};

use crate::limits::STACK_BYTES;
use crate::log::Log;
use crate::wasi::Wasi;
use crate::{Budget, Limit, Limits, LogLine, Problem, TemplaterHost, cpu_time};

/// Charged for every host call, so that a flood of empty ones runs out too.
const CALL_OVERHEAD_BYTES: usize = 256;
/// Toolchains need a few of each. More only costs the host address space.
const MAX_MEMORIES: usize = 16;
const MAX_TABLES: usize = 128;
const MAX_INSTANCES: usize = 256;
/// Handles live in the host's memory, outside the memory limit.
pub(crate) const MAX_HANDLES: usize = 10_000;

/// The store's data.
pub(crate) struct Guest {
    pub(crate) log: Log,
    /// Made on first use: Rust plugins never touch it.
    pub(crate) wasi: Option<Wasi>,
    /// Present during a render only.
    pub(crate) host: Option<Arc<dyn TemplaterHost>>,
    limits: Limits,
    memory_bytes: usize,
    /// The same, from what all calls of the process share.
    taken: belay_budget::Taken,
    host_call_bytes: usize,
    /// By the wall clock, since a host call mostly waits.
    host_call_time: Duration,
    host_call_cpu_time: Duration,
}

/// Runs `call` in a fresh store. With a `host` it is a render, and gets a render's limits.
pub(crate) fn run<T>(
    engine: &Engine,
    limits: Limits,
    host: Option<Arc<dyn TemplaterHost>>,
    log: &mut Vec<LogLine>,
    call: impl FnOnce(&mut Store<Guest>) -> wasmtime::Result<T>,
) -> Result<T, Problem> {
    let (time, output_bytes) = match host {
        Some(_) => (limits.render_time, limits.output_bytes),
        None => (limits.rule_time, limits.rule_output_bytes),
    };
    let guest = Guest {
        log: Log::new(limits.log_bytes),
        wasi: None,
        host,
        limits,
        memory_bytes: 0,
        taken: belay_budget::Taken::nothing(),
        host_call_bytes: 0,
        host_call_time: Duration::ZERO,
        host_call_cpu_time: Duration::ZERO,
    };
    let mut store = Store::new(engine, guest);
    store.limiter(|guest| guest);
    // Counted before anything is copied out, so a result that names the same
    // memory many times over cannot exhaust the host.
    store.set_hostcall_fuel(output_bytes);
    store.set_max_component_handles(MAX_HANDLES);
    let started = cpu_time::of_thread();
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(move |store| {
        if cpu_time::of_thread() > started + store.data().host_call_cpu_time + time {
            return Err(Limit::Time(time).into());
        }
        Ok(UpdateDeadline::Continue(1))
    });

    let result = call(&mut store);
    store.into_data().log.move_to(log);
    result.map_err(|error| diagnose(&error, output_bytes))
}

/// As hard to guess as `seed`.
pub(crate) fn bytes_from(seed: &str, count: usize) -> Vec<u8> {
    let start = Sha256::new_with_prefix(seed);
    let block = |number: u64| start.clone().chain_update(number.to_le_bytes()).finalize();
    (0..).flat_map(block).take(count).collect()
}

fn diagnose(error: &wasmtime::Error, output_bytes: usize) -> Problem {
    if let Some(problem) = error.downcast_ref::<Problem>() {
        return problem.clone();
    }
    if let Some(limit) = error.downcast_ref::<Limit>() {
        return Problem::Exceeded(*limit);
    }
    if error.downcast_ref::<Trap>() == Some(&Trap::StackOverflow) {
        return Problem::Exceeded(Limit::Stack(STACK_BYTES));
    }
    if is_out_of_memory(error) {
        return Problem::NoMemory;
    }
    let cause = error.root_cause().to_string();
    // wasmtime does not export the type of this error.
    if cause.contains("fuel allocated for hostcalls") {
        return Problem::Exceeded(Limit::Output(output_bytes));
    }
    Problem::Trapped(cause)
}

/// The system's error comes in a type of a crate below wasmtime.
fn is_out_of_memory(error: &wasmtime::Error) -> bool {
    let refusal = std::io::Error::from_raw_os_error(libc::ENOMEM).to_string();
    error.is::<wasmtime::OutOfMemory>() || error.root_cause().to_string() == refusal
}

impl Guest {
    /// Counts one host call that carries `bytes`.
    pub(crate) fn charge(&mut self, bytes: usize) -> Result<(), Limit> {
        self.add_bytes(bytes.saturating_add(CALL_OVERHEAD_BYTES))
    }

    /// Makes one metered call to the templater's host. `weigh` sizes its answer.
    pub(crate) fn ask<T>(
        &mut self,
        argument_bytes: usize,
        call: impl FnOnce(&dyn TemplaterHost, Budget) -> T,
        weigh: impl FnOnce(&T) -> usize,
    ) -> wasmtime::Result<T> {
        self.charge(argument_bytes)?;
        let Some(host) = &self.host else {
            wasmtime::bail!("it made a host call that is only allowed during a render");
        };
        let budget = Budget {
            bytes: self.limits.host_call_bytes - self.host_call_bytes,
            time: (self.limits.host_call_time).saturating_sub(self.host_call_time),
        };
        let (started, used) = (Instant::now(), cpu_time::of_thread());
        let answer = call(host.as_ref(), budget);
        self.host_call_cpu_time += cpu_time::of_thread().saturating_sub(used);
        self.host_call_time += started.elapsed();
        if self.host_call_time > self.limits.host_call_time {
            return Err(Limit::HostCallTime(self.limits.host_call_time).into());
        }
        self.add_bytes(weigh(&answer))?;
        Ok(answer)
    }

    fn add_bytes(&mut self, bytes: usize) -> Result<(), Limit> {
        let total = self.host_call_bytes.saturating_add(bytes);
        if total > self.limits.host_call_bytes {
            return Err(Limit::HostCallBytes(self.limits.host_call_bytes));
        }
        self.host_call_bytes = total;
        Ok(())
    }

    /// Traps instead of refusing, or the plugin could turn the refusal into a verdict.
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.memory_bytes = self.memory_bytes.saturating_add(bytes);
        if self.memory_bytes > self.limits.memory_bytes {
            return Err(Limit::Memory(self.limits.memory_bytes).into());
        }
        self.taken.grow(bytes).map_err(Limit::SharedMemory)?;
        Ok(true)
    }
}

impl ResourceLimiter for Guest {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    /// Only growth past a memory's own maximum is the plugin's to deal with.
    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        match is_out_of_memory(&error) {
            true => Err(error),
            false => Ok(()),
        }
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let elements = desired.saturating_sub(current);
        self.grow(elements.saturating_mul(size_of::<usize>()))
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}
