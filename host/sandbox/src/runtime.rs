//! The wasmtime engine: turns a plugin's bytes into linked native code.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::AsRawFd;
use std::thread;
use std::time::Duration;

use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Engine};

use crate::cache::{Cache, Key};
use crate::guest::Guest;
use crate::limits::STACK_BYTES;
use crate::{Contents, Problem, address_space, pool, precompiled, v1, wasi};

/// How often a running plugin compares the time with its deadline.
const TICK: Duration = Duration::from_millis(50);

pub(crate) struct Runtime {
    engine: Engine,
    linker: Linker<Guest>,
    /// Stands for the compiler's version, its settings and the processor.
    compatibility: u64,
}

/// All that native code depends on, but for the processor.
pub(crate) fn config() -> Config {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        .max_wasm_stack(STACK_BYTES)
        // Errors show no wasm frames, and these tables slow every load.
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false);
    config
}

impl Runtime {
    pub(crate) fn start() -> Result<Self, String> {
        Self::try_start().map_err(|error| format!("{error:#}"))
    }

    fn try_start() -> wasmtime::Result<Self> {
        // Where address space is limited, calls are merely slower.
        let pooled = Engine::new(config().allocation_strategy(pool::config()));
        let engine = pooled.or_else(|_| Engine::new(address_space::fit(&mut config())))?;

        let mut linker = Linker::new(&engine);
        wasi::add_to_linker(&mut linker)?;
        v1::add_to_linker(&mut linker)?;

        let ticking = engine.weak();
        let ticker = thread::Builder::new().name("plugin-clock".into());
        ticker.spawn(move || {
            while let Some(engine) = ticking.upgrade() {
                engine.increment_epoch();
                thread::sleep(TICK);
                // Dropped before the next upgrade, which fails once all others are gone.
            }
        })?;

        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Ok(Self {
            engine,
            linker,
            compatibility: hasher.finish(),
        })
    }

    pub(crate) fn link<T>(
        &self,
        contents: &Contents,
        cache: Option<&Cache>,
        on_compile: &dyn Fn() -> T,
    ) -> Result<v1::Linked, Problem> {
        v1::Linked::new(&self.linker, &self.compile(contents, cache, on_compile)?)
    }

    fn compile<T>(
        &self,
        contents: &Contents,
        cache: Option<&Cache>,
        on_compile: &dyn Fn() -> T,
    ) -> Result<Component, Problem> {
        check_header(&contents.bytes)?;
        let installed = precompiled::entry(&contents.digest);
        if let Some(component) = installed.and_then(|(cache, key)| self.load(cache, &key)) {
            return Ok(component);
        }
        let identity = format!("{} {}", contents.digest, self.compatibility);
        let key = Key::new("code", &identity);
        let cached = || self.load(cache?, &key);
        if let Some(component) = cached() {
            return Ok(component);
        }
        let _compiling = on_compile();
        let _claim = cache.and_then(|cache| cache.claim(&key));
        if let Some(component) = cached() {
            return Ok(component);
        }
        let component = Component::from_binary(&self.engine, &contents.bytes)
            .map_err(|error| Problem::Invalid(error.root_cause().to_string()))?;
        if let Some(cache) = cache
            && let Ok(code) = component.serialize()
        {
            cache.sweep();
            cache.put(&key, &code);
        }
        Ok(component)
    }

    /// Maps the file if its file system allows, so that only the pages that run are loaded.
    fn load(&self, cache: &Cache, key: &Key) -> Option<Component> {
        let file = cache.checked_file(key)?;
        let checked = format!("/dev/fd/{}", file.as_raw_fd());
        // SAFETY: a cache returns only what its owner stored under this key, undamaged, and that
        // is wasmtime's own output. Entries are replaced, never changed in place.
        unsafe {
            (Component::deserialize_file(&self.engine, checked).ok())
                .or_else(|| Component::deserialize(&self.engine, cache.get(key)?).ok())
        }
    }
}

/// Names the two common mistakes more plainly than the compiler would.
fn check_header(bytes: &[u8]) -> Result<(), Problem> {
    match bytes.strip_prefix(b"\0asm") {
        None => Err(Problem::NotWasm),
        Some([1, 0, 0, 0, ..]) => Err(Problem::CoreModule),
        Some(_) => Ok(()),
    }
}
