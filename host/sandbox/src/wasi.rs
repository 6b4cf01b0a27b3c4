//! WASI with nothing behind it, so that other languages' components load.
//!
//! They get random bytes and clocks that stand still. A sleep ends at once,
//! because the time limit cannot interrupt a plugin that waits in the host.

use std::time::Duration;

use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};
use wasmtime_wasi::clocks::WasiClocksView;
use wasmtime_wasi::p2::DynPollable;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::{Deterministic, HostWallClock, WasiCtx, WasiCtxView, WasiView};

use crate::guest::{Guest, MAX_HANDLES, bytes_from};

const MAX_RANDOM_BYTES: u64 = 1 << 20;
/// They repeat. With a prime number of them, a search for a key meets new candidates all the same.
const SEEDED_BYTES: usize = 65_537;

pub(crate) struct Wasi {
    context: WasiCtx,
    table: ResourceTable,
}

pub(crate) fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    linker.allow_shadowing(true);
    monotonic_clock::add_to_linker::<_, HasSelf<Guest>>(linker, |guest| guest)?;
    linker.allow_shadowing(false);
    Ok(())
}

impl Wasi {
    fn new(seed: Option<String>) -> Self {
        let mut builder = WasiCtx::builder();
        if let Some(seed) = seed {
            let bytes = bytes_from(&seed, SEEDED_BYTES);
            builder.secure_random(Deterministic::new(bytes.clone()));
            builder.insecure_random(Deterministic::new(bytes));
            builder.insecure_random_seed(0);
        }
        let context = builder
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(MAX_RANDOM_BYTES)
            .wall_clock(StoppedClock)
            .build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        Self { context, table }
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let seed = || self.host.as_ref()?.next_seed();
        let wasi = self.wasi.get_or_insert_with(|| Wasi::new(seed()));
        WasiCtxView {
            ctx: &mut wasi.context,
            table: &mut wasi.table,
        }
    }
}

struct StoppedClock;

impl HostWallClock for StoppedClock {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}

impl monotonic_clock::Host for Guest {
    fn now(&mut self) -> wasmtime::Result<u64> {
        Ok(0)
    }

    fn resolution(&mut self) -> wasmtime::Result<u64> {
        Ok(1)
    }

    fn subscribe_instant(&mut self, _when: u64) -> wasmtime::Result<Resource<DynPollable>> {
        self.subscribe_duration(0)
    }

    fn subscribe_duration(&mut self, _nanos: u64) -> wasmtime::Result<Resource<DynPollable>> {
        self.clocks().subscribe_duration(0)
    }
}
