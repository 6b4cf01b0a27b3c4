//! Says what a source is in the terms of [`belay_fetch`].

use anyhow::{Context, Error, Result, ensure};
use belay_fetch::oci::Digest;
use belay_fetch::{Location, LocationKind, Remote, RemoteKind, image_reference};
use belay_spec::{Origin, Selection, Semver, Source};

/// For a file or a chart that a templater gets as it is served, and so is not unpacked first.
pub fn remote(source: &Source) -> Option<Remote> {
    let is_plain = source.path.is_none() && source.origin.secret_ref().is_none();
    let (kind, version) = match &source.origin {
        Origin::Artifact(it) => (RemoteKind::Oci, it.version.as_str()),
        Origin::Http(it) if is_plain && it.sub_path.is_empty() && it.sha256.is_empty() => {
            (RemoteKind::File, "")
        }
        Origin::Chart(it) if is_plain => (
            RemoteKind::Chart {
                name: it.name.clone(),
            },
            &*it.version,
        ),
        _ => return None,
    };
    Some(Remote {
        kind,
        url: source.origin.url()?.into(),
        version: (!version.is_empty()).then(|| version.into()),
        digest: None,
    })
}

/// For any other source that has a server.
pub fn location(source: &Source) -> Result<Option<Location>> {
    let (directory, kind) = match &source.origin {
        _ if remote(source).is_some() => return Ok(None),
        Origin::Http(http) => {
            let hex = http
                .sha256
                .trim()
                .trim_start_matches("sha256:")
                .to_lowercase();
            let digest = (!hex.is_empty()).then(|| format!("sha256:{hex}").parse::<Digest>());
            let digest = digest.transpose().ok();
            let digest = digest.context("sha256 must be 64 hexadecimal digits")?;
            (http.sub_path.as_str(), LocationKind::Http { digest })
        }
        Origin::Git(git) => {
            ensure!(
                git.reference.is_empty() || git.ref_selection.is_none(),
                "ref and refSelection exclude each other"
            );
            let kind = LocationKind::Git {
                reference: git.reference.clone(),
                tags: semver(&git.ref_selection)?,
                keeps_lfs_pointers: git.lfs_skip_smudge,
            };
            (git.sub_path.as_str(), kind)
        }
        Origin::Image(image) | Origin::Bundle(image) => {
            let (reference, tags) = (
                image_reference(image.url.trim())?,
                semver(&image.tag_selection)?,
            );
            ensure!(
                tags.is_none() || (reference.tag().is_none() && reference.digest().is_none()),
                "with tagSelection, the image must have no tag or digest"
            );
            let is_bundle = matches!(source.origin, Origin::Bundle(_));
            (
                image.sub_path.as_str(),
                LocationKind::Image { tags, is_bundle },
            )
        }
        Origin::Chart(chart) => {
            let (name, version) = (chart.name.clone(), chart.version.clone());
            ensure!(!name.is_empty(), "the chart has no name");
            ("", LocationKind::Chart { name, version })
        }
        _ => return Ok(None),
    };
    Ok(source.origin.url().map(|url| Location {
        url: url.trim().into(),
        directory: directory.into(),
        kind,
    }))
}

fn semver(selection: &Option<Selection>) -> Result<Option<Semver>> {
    let semver = selection.as_ref().map(|it| it.semver.clone());
    semver
        .iter()
        .try_for_each(Semver::check)
        .map_err(Error::msg)?;
    Ok(semver)
}
