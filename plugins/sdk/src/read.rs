//! Readers: one function from a request to the apps of a stack.
//!
//! ```
//! use belay_sdk::read::{ReadRequest, ReadResponse};
//! use belay_sdk::template::{Host, MemoryHost};
//! use belay_sdk::{Failure, json};
//!
//! fn read(request: &ReadRequest, host: &mut dyn Host) -> Result<ReadResponse, Failure> {
//!     let list = host.read_text(&request.path_of(&request.entry))?;
//!     let app = |name| json!({"spec": {"name": name, "sources": [{"local": {"path": name}}]}});
//!     Ok(ReadResponse::apps(list.lines().map(app).collect()))
//! }
//!
//! belay_sdk::export_reader!(read, markers: ["apps.txt"]);
//!
//! let mut host = MemoryHost::new([("apps.txt", "db\nweb\n")]);
//! let answer = read(&host.read_request("apps.txt"), &mut host).unwrap();
//! assert!(answer.stack.contains("web"));
//! ```

use crate::bindings::reader::exports::belay::plugin::read as wit;
use crate::template::{Belay, EntryKind, Host, HostError, MemoryHost};
use crate::{Failure, NO_EXTRA, Value, json};

pub use wit::{ReadRequest, ReadResponse, RenderedApp, RenderedObject, Setting, TextFile};

impl ReadRequest {
    /// For the [`Host`], the path of a file that is given relative to the repository's root.
    pub fn path_of(&self, relative: &str) -> String {
        format!("{}/{relative}", self.root)
    }
}

impl ReadResponse {
    /// A stack of these apps.
    pub fn apps(apps: Vec<Value>) -> Self {
        Self::stack(&json!({"apps": apps}))
    }

    /// A whole stack, which may have a `name` too.
    pub fn stack(stack: &Value) -> Self {
        Self {
            stack: stack.to_string(),
            extra: NO_EXTRA.into(),
        }
    }
}

/// An environment variable. It is an error if that is set and the user has not allowed it.
pub fn variable(host: &mut dyn Host, name: &str) -> Result<Option<String>, HostError> {
    let answer = host.call("variable", &json!(name).to_string())?;
    Ok(serde_json::from_str(&answer).unwrap_or_default())
}

impl MemoryHost {
    /// A first call for `entry`, with no flags.
    pub fn read_request(&mut self, entry: &str) -> ReadRequest {
        ReadRequest {
            root: ".".into(),
            entry: entry.into(),
            kind: self.kind_of(entry).unwrap_or(EntryKind::Directory),
            environment: None,
            namespace: None,
            context: None,
            values: Vec::new(),
            options: Vec::new(),
            rendered: Vec::new(),
            extra: NO_EXTRA.into(),
        }
    }
}

/// Exports a `fn(&ReadRequest, &mut dyn Host) -> Result<ReadResponse, Failure>` as the plugin's reader.
///
/// These may follow, in this order:
/// - `markers: ["apps.txt"]`, patterns of the file names that select it;
/// - `signatures: ["example.com/v1"]`, texts that select it;
/// - `kinds: [("example.com", "App")]`, what it wants to see of the apps' objects.
#[macro_export]
macro_rules! export_reader {
    ($read:expr $(, markers: $markers:expr)? $(, signatures: $signatures:expr)? $(, kinds: $kinds:expr)? $(,)?) => {
        const _: () = {
            struct Exported;
            // Keeps the plugin's functions from being dead code in a native build.
            let _ = Exported;

            impl $crate::read::Export for Exported {
                const VERSION: &'static str = env!("CARGO_PKG_VERSION");
                $(const MARKERS: &'static [&'static str] = &$markers;)?
                $(const SIGNATURES: &'static [&'static str] = &$signatures;)?
                $(const KINDS: &'static [(&'static str, &'static str)] = &$kinds;)?
                const READ: $crate::read::Read = $read;
            }

            #[cfg(target_arch = "wasm32")]
            $crate::bindings::reader::export_reader_world!(
                Exported with_types_in $crate::bindings::reader
            );
        };
    };
}

#[doc(hidden)]
pub type Read = fn(&ReadRequest, &mut dyn Host) -> Result<ReadResponse, Failure>;

/// What [`export_reader!`] fills in.
#[doc(hidden)]
pub trait Export {
    const VERSION: &'static str;
    const MARKERS: &'static [&'static str] = &[];
    const SIGNATURES: &'static [&'static str] = &[];
    const KINDS: &'static [(&'static str, &'static str)] = &[];
    const READ: Read;
}

impl<T: Export> wit::Guest for T {
    fn describe() -> wit::Description {
        let owned = |texts: &[&str]| texts.iter().map(|&text| text.into()).collect();
        let pattern = |&(group, kind): &(&str, &str)| wit::KindPattern {
            group: group.into(),
            kind: kind.into(),
        };
        wit::Description {
            version: T::VERSION.into(),
            markers: owned(T::MARKERS),
            signatures: owned(T::SIGNATURES),
            kinds: T::KINDS.iter().map(pattern).collect(),
            extra: NO_EXTRA.into(),
        }
    }

    fn read(request: ReadRequest) -> Result<ReadResponse, Failure> {
        crate::bindings::forward_panics();
        T::READ(&request, &mut Belay)
    }
}
