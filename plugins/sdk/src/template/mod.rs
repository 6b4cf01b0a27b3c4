//! Templaters: one function from a request to manifests.
//!
//! ```
//! use belay_sdk::Failure;
//! use belay_sdk::template::{Host, MemoryHost, RenderRequest, RenderResponse, TextFile};
//!
//! fn render(request: &RenderRequest, host: &mut dyn Host) -> Result<RenderResponse, Failure> {
//!     let mut files = Vec::new();
//!     for input in &request.inputs {
//!         let text = host.read_text(&input.path)?.replace("APP", &request.app);
//!         files.push(TextFile::new(&input.name, text));
//!     }
//!     Ok(RenderResponse::manifests(files))
//! }
//!
//! belay_sdk::export_templater!(render);
//!
//! let mut host = MemoryHost::new([("a.yaml", "name: APP")]);
//! let rendered = render(&host.request("shop", &["a.yaml"]), &mut host);
//! let want = vec![TextFile::new("a.yaml", "name: shop")];
//! assert_eq!(rendered, Ok(RenderResponse::manifests(want)));
//! ```

mod host;
mod manifests;
mod memory;

use crate::bindings::templater::belay::plugin::{errors, granted, source};
use crate::bindings::templater::exports::belay::plugin::template as wit;
use crate::{Failure, NO_EXTRA};

pub use errors::{ErrorKind, HostError};
pub use granted::{Fetched, Query, Remote};
pub(crate) use host::Belay;
pub use host::Host;
pub use manifests::Manifests;
pub use memory::MemoryHost;
pub use source::{Entry, EntryKind};
pub use wit::{
    Action, Cluster, FileChange, Input, NamedBytes, Output, RenderRequest, RenderResponse, Setting,
    TextFile, ValueLayer,
};

impl TextFile {
    /// `text`, which came from the file that the user calls `name`.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
        }
    }
}

impl RenderResponse {
    /// YAML or JSON by source file.
    pub fn manifests(files: Vec<TextFile>) -> Self {
        Self::new(Output::Manifests(files))
    }

    /// Changes to the tree that later templaters see.
    pub fn tree(changes: Vec<FileChange>) -> Self {
        Self::new(Output::Tree(changes))
    }

    fn new(output: Output) -> Self {
        Self {
            output,
            notes: None,
            extra: NO_EXTRA.into(),
        }
    }
}

/// Exports a `fn(&RenderRequest, &mut dyn Host) -> Result<RenderResponse, Failure>`
/// as the plugin's templater.
///
/// A last argument such as `markers: ["Chart.yaml"]` names the files that select
/// it for a directory. After that, `takes_values: false` keeps a stack's shared values from it.
#[macro_export]
macro_rules! export_templater {
    ($render:expr $(, markers: $markers:expr)? $(, takes_values: $takes_values:expr)? $(,)?) => {
        const _: () = {
            struct Exported;
            // Keeps the plugin's functions from being dead code in a native build.
            let _ = Exported;

            impl $crate::template::Export for Exported {
                const VERSION: &'static str = env!("CARGO_PKG_VERSION");
                $(const MARKERS: &'static [&'static str] = &$markers;)?
                $(const TAKES_VALUES: bool = $takes_values;)?
                const RENDER: $crate::template::Render = $render;
            }

            #[cfg(target_arch = "wasm32")]
            $crate::bindings::templater::export_templater_world!(
                Exported with_types_in $crate::bindings::templater
            );
        };
    };
}

#[doc(hidden)]
pub type Render = fn(&RenderRequest, &mut dyn Host) -> Result<RenderResponse, Failure>;

/// What [`export_templater!`] fills in.
#[doc(hidden)]
pub trait Export {
    const VERSION: &'static str;
    const MARKERS: &'static [&'static str] = &[];
    const TAKES_VALUES: bool = true;
    const RENDER: Render;
}

impl<T: Export> wit::Guest for T {
    fn describe() -> wit::Description {
        wit::Description {
            version: T::VERSION.into(),
            markers: T::MARKERS.iter().map(|&marker| marker.into()).collect(),
            extra: crate::json!({"takesValues": T::TAKES_VALUES}).to_string(),
        }
    }

    fn render(request: RenderRequest) -> Result<RenderResponse, Failure> {
        crate::bindings::forward_panics();
        T::RENDER(&request, &mut Belay)
    }
}
