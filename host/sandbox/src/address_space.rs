//! Makes do with a limit on address space, as `ulimit -v` sets.

use wasmtime::Config;

/// Has room for 4 GiB for each memory of all the calls that may run at once.
const AMPLE: libc::rlim_t = 1 << 40;

fn is_scarce() -> bool {
    let mut limit = libc::rlimit {
        rlim_cur: AMPLE,
        rlim_max: AMPLE,
    };
    // SAFETY: the pointer is to a live `rlimit`.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    limit.rlim_cur < AMPLE
}

/// Call it before threads start. glibc reserves 64 MiB for each, which on many cores is all there is.
pub fn leave_room_for_plugins() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if is_scarce() {
        // SAFETY: it takes no pointer, and the allocator's lock guards its settings.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 2) };
    }
}

/// Has memories reserve little. Their code then checks each access, and so is compiled and cached apart.
pub(crate) fn fit(config: &mut Config) -> &Config {
    if is_scarce() {
        config
            .memory_reservation(0)
            .memory_guard_size(64 << 10)
            .memory_reservation_for_growth(128 << 20);
    }
    config
}
