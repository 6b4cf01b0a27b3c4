//! Many apps with an order among them. Each keeps its own records, lock and history.
//!
//! ```text
//! entry ── reader or stack file ──▶ StackSpec ── render, and read again ──▶ Stack ── select ──▶ apps
//! ```

pub mod base;
mod choose;
mod expand;
pub mod file;
pub mod hosted;
mod inputs;
pub mod lock;
mod names;
mod order;
mod repository;
pub mod run;
mod select;
mod stand_ins;
pub mod staying;

use std::sync::Arc;

use anyhow::Result;
use belay_dialects::checkouts::Mapping;
use belay_engine::Events;
use belay_pipeline::{Lookups, Renderer};
use belay_spec::{Member, Presence};

pub use expand::{MOST_APPS, MOST_ROUNDS};
pub use inputs::{Inputs, Rendered};
pub use repository::Repository;
pub use select::Selector;

/// Which stack is meant, and how it is to be read.
#[derive(Clone, Default)]
pub struct Request {
    /// A file, a directory, or `-` for a stack file on standard input.
    pub entry: String,
    /// By default, it is found from the entry.
    pub reader: Option<String>,
    /// They render a stack file before it is read, and then take `values`.
    pub templaters: Vec<String>,
    pub environment: Option<String>,
    pub namespace: Option<String>,
    pub context: Option<String>,
    /// Local files.
    pub values: Vec<String>,
    /// Each is `NAME.KEY=VALUE`.
    pub options: Vec<String>,
    /// Patterns of the environment variables that the reader may see.
    pub variables: Vec<String>,
    pub mappings: Vec<Mapping>,
    /// Nothing will be deployed, so the checkout that holds the entry stands for its own remotes.
    pub is_preview: bool,
    /// For renders without a cluster.
    pub kube_version: Option<String>,
    /// For the reader, if there is a cluster.
    pub lookups: Option<Arc<Lookups>>,
    /// In the operator. `entry` and `values` are then paths in that.
    pub host: Option<Arc<hosted::Host>>,
    /// If it is read to write its lock file.
    pub survey: Option<Arc<lock::Survey>>,
}

pub struct Stack {
    /// Its own, or else its repository and path.
    pub name: String,
    pub environment: Option<String>,
    /// All that it has, if it says.
    pub environments: Option<Vec<String>>,
    /// Each comes after those that it needs.
    pub apps: Vec<App>,
    pub inputs: Arc<Inputs>,
}

/// A member whose local paths can be opened, and whose dependencies are known.
#[derive(Clone)]
pub struct App {
    pub member: Arc<Member>,
    /// Places in [`Stack::apps`], all before its own.
    pub needs: Vec<usize>,
    rendered: Option<Arc<Rendered>>,
}

impl App {
    pub fn name(&self) -> &str {
        &self.member.spec.name
    }

    /// Of its records. Without one, the context's is meant.
    pub fn namespace(&self) -> Option<&str> {
        order::namespace(&self.member)
    }

    /// `[CONTEXT/][NAMESPACE/]NAME`.
    pub fn title(&self) -> String {
        order::title(&self.member)
    }

    /// If finding the stack's apps took a render of it.
    pub fn rendered(&self) -> Option<&Rendered> {
        self.rendered.as_deref()
    }

    pub fn has_objects(&self) -> bool {
        inputs::has_objects(&self.member)
    }

    pub fn is(&self, presence: Presence) -> bool {
        self.member.presence == presence
    }
}

impl Stack {
    /// For a plan against a cluster. It leaves out what the reader has consumed.
    pub async fn renderer(&self, app: &App, events: &Events) -> Result<Renderer> {
        let renderer = self.inputs.renderer(&app.member, events).await?;
        Ok(renderer.without(inputs::consumed(&app.member)))
    }

    /// Its objects as for a first install, with no cluster.
    pub async fn render(&self, app: &App) -> Arc<Rendered> {
        match &app.rendered {
            Some(rendered) => rendered.clone(),
            None => self.inputs.render(&app.member).await.into(),
        }
    }
}

/// How many apps are fetched and rendered side by side.
pub fn renders_at_once() -> usize {
    std::thread::available_parallelism().map_or(2, usize::from) + 2
}
