//! What one call to a plugin may use, and the names of those limits in errors.

use std::fmt;
use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Fixed, because it comes out of the calling thread's own stack.
pub(crate) const STACK_BYTES: usize = MIB;

/// The same for bundled plugins as for any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// All of an instance's memories and tables together.
    pub memory_bytes: usize,
    /// The CPU time of one call to a wait rule, or to a plugin's `describe`.
    pub rule_time: Duration,
    /// The CPU time of one render, not counting its host calls.
    pub render_time: Duration,
    /// The plugin's file.
    pub component_bytes: usize,
    /// The result of a render.
    pub output_bytes: usize,
    /// The result of any other call.
    pub rule_output_bytes: usize,
    /// What passes through the host calls of one call, both ways, in total.
    pub host_call_bytes: usize,
    /// The time that one render spends in host calls, in total.
    pub host_call_time: Duration,
    /// The log kept from one call. The rest is dropped, which is no error.
    pub log_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory_bytes: 512 * MIB,
            rule_time: Duration::from_secs(3),
            render_time: Duration::from_secs(20),
            component_bytes: 64 * MIB,
            output_bytes: 64 * MIB,
            rule_output_bytes: MIB,
            host_call_bytes: 256 * MIB,
            host_call_time: Duration::from_secs(120),
            log_bytes: 64 * KIB,
        }
    }
}

/// A limit that was exceeded, with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Memory(usize),
    SharedMemory(belay_budget::Refusal),
    Time(Duration),
    Stack(usize),
    ComponentSize(usize),
    Output(usize),
    HostCallBytes(usize),
    HostCallTime(Duration),
}

impl Limit {
    pub(crate) fn hint(self) -> &'static str {
        match self {
            Self::Memory(_) | Self::SharedMemory(_) | Self::Output(_) => {
                "split the input, or look for a loop that builds ever more data"
            }
            Self::Time(_) => "look for an endless loop in the plugin or in its input",
            Self::Stack(_) => "look for endless recursion in the plugin or in its input",
            Self::ComponentSize(_) => "build the plugin optimised and without debug information",
            Self::HostCallBytes(_) => "keep large files that are not needed out of the input",
            Self::HostCallTime(_) => "check the servers that the plugin reads from",
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Memory(bytes) => write!(f, "memory limit of {}", size(bytes)),
            Self::SharedMemory(refusal) => write!(f, "share of memory: {refusal}"),
            Self::Time(time) => write!(f, "time limit of {time:?}"),
            Self::Stack(bytes) => write!(f, "stack limit of {}", size(bytes)),
            Self::ComponentSize(bytes) => write!(f, "file size limit of {}", size(bytes)),
            Self::Output(bytes) => write!(f, "output limit of {}", size(bytes)),
            Self::HostCallBytes(bytes) => write!(f, "host-call limit of {}", size(bytes)),
            Self::HostCallTime(time) => write!(f, "host-call time limit of {time:?}"),
        }
    }
}

// A limit travels through wasmtime as the error of a trap.
impl std::error::Error for Limit {}

fn size(bytes: usize) -> String {
    if bytes.is_multiple_of(MIB) {
        format!("{} MiB", bytes / MIB)
    } else if bytes.is_multiple_of(KIB) {
        format!("{} KiB", bytes / KIB)
    } else {
        format!("{bytes} bytes")
    }
}
