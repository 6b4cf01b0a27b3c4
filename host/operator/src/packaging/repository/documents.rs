//! Renders what a package repository has fetched.

use anyhow::{Context, Result};
use belay_engine::Events;
use belay_fetch::IMAGE_LOCK;
use belay_manifest::Document;
use belay_pipeline::Target;
use belay_pipeline::input::Fetched;
use belay_spec::{PREVIOUS, Step};

const DIRECTORY: &str = "packages";

/// Through ytt if they may have templates, and with a bundle's image lock applied. No other tag is resolved.
pub async fn of(fetched: &Fetched) -> Result<Vec<Document>> {
    let packages = (fetched.files.below(DIRECTORY)).context("what was fetched is unusable")?;
    let (mut steps, mut input) = (Vec::new(), DIRECTORY);
    if (packages.iter()).any(|(_, bytes)| bytes.windows(2).any(|it| it == b"#@")) {
        steps.push(Step {
            paths: vec![std::mem::replace(&mut input, PREVIOUS).into()],
            options: vec!["ignoreUnknownComments=true".into()],
            ..Step::named("ytt")
        });
    }
    if fetched.files.get(IMAGE_LOCK).is_some() {
        steps.push(Step {
            paths: vec![input.into(), IMAGE_LOCK.into()],
            options: vec!["resolve=false".into()],
            ..Step::named("kbld")
        });
    }
    let files = if steps.is_empty() {
        packages
    } else {
        fetched.files.clone()
    };
    let renderer = fetched
        .renderer_of(&steps, files, &Events::new(drop))
        .await?;
    let render = move || renderer.objects(&renderer.render(&Target::default())?);
    tokio::task::spawn_blocking(belay_budget::carry(render)).await?
}
