//! What Belay stores in a cluster about an app, all in the app's namespace.
//!
//! One ConfigMap, the head, holds the lock and points to immutable parts that
//! hold the inventory and the revisions. Parts are written first and one
//! compare-and-swap of the head commits them, so a crash leaves the old record
//! or the new one. As the lock is in the same object, whoever has lost it cannot commit.

mod acquire;
mod app;
mod format;
mod head;
mod keepsake;
mod lock;
mod parts;
mod revision;
mod room;
mod salvage;
mod store;
mod vault;

pub use acquire::LockOptions;
pub use app::{APP_LABEL, App, RECORD_LABEL, STACK_LABEL};
pub use format::{Blob, Entry, Inventory, Predecessor, Provenance, State};
pub use head::Head;
pub(crate) use lock::Fence;
pub use lock::{EXPIRE_AFTER, Lock};
pub use revision::{
    AppResource, Chart, InstallOnly, Layer, Lineage, Outcome, PluginUse, Release, Revision,
    RevisionInfo, Values,
};
pub use salvage::Salvage;
pub use store::{Store, list_apps};
pub use vault::{KeptData, KeptField, LastRender, RenderDigests, RenderMemory, Vault};

/// Random text for names and tokens that must not collide.
fn nonce() -> String {
    format!("{:016x}", fastrand::u64(..))
}
