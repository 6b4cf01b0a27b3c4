//! The files of an OCI image or an imgpkg bundle, and the digests that tags stand for.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use belay_manifest::{MAX_INPUT_BYTES, Reader, decode, to_yaml};
use serde_json::Value;

use super::{Pin, off_thread, selection};
use crate::ErrorKind::{Content, NotFound, Policy};
use crate::archive::Layers;
use crate::artifact::Artifact;
use crate::oci::{self, Descriptor, Digest, Reference, Repository};
use crate::pins::Question;
use crate::{Error, Failure, Fetcher, Files, Pinned, Semver, SourceKind};

/// Where a bundle lists the images that it refers to.
pub const IMAGE_LOCK: &str = ".imgpkg/images.yml";
const MOST_LAYERS: usize = 128;
const MOST_TAGS: usize = 1000;

/// What images' tags were found to stand for. Clones share it.
#[derive(Clone, Default)]
pub struct Tags(Arc<Mutex<BTreeMap<String, String>>>);

impl Tags {
    pub fn all(&self) -> BTreeMap<String, String> {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Reads a name as a pod's `image` is read, where `nginx` is on Docker Hub.
pub fn image_reference(text: &str) -> Result<Reference, oci::Error> {
    let host = text.split_once('/').map(|(first, _)| first);
    match host.filter(|host| host.contains(['.', ':']) || *host == "localhost") {
        Some(_) => text.parse(),
        None => format!("docker.io/{text}").parse(),
    }
}

fn text(error: oci::Error) -> Failure {
    match error.problem() {
        Some(problem) => problem.failure(),
        None => error.into(),
    }
}

/// As Carvel's tools spell it, so that taking over from them changes no pod.
fn repository_name(reference: &Reference) -> String {
    let prefix = if reference.registry() == "docker.io" {
        "index."
    } else {
        ""
    };
    format!(
        "{prefix}{}/{}",
        reference.registry(),
        reference.repository()
    )
}

impl Fetcher {
    /// `REPOSITORY@sha256:...`. A tag is looked up once.
    pub async fn resolve_image(&self, image: &str) -> Result<String, Error> {
        if let Some(known) = self.tags().lock().get(image) {
            return Ok(known.clone());
        }
        let resolve = async {
            if self.tags().lock().len() >= MOST_TAGS {
                return Err(Policy.because(format!(
                    "an app may have at most {MOST_TAGS} images resolved"
                )));
            }
            let name = repository_name(&image_reference(image).map_err(text)?);
            Ok(format!(
                "{name}@{}",
                self.pin_image(image, None).await?.digest
            ))
        };
        let resolved = resolve.await.map_err(|problem| Error::Download {
            name: format!(
                "the digest of {}",
                image.rsplit('@').next().unwrap_or(image)
            ),
            problem,
        })?;
        self.tags().lock().insert(image.into(), resolved.clone());
        Ok(resolved)
    }

    /// One blob of the repository of `source`, wherever its tags have moved.
    pub async fn blob(&self, source: &str, digest: Digest, limit: usize) -> Result<Vec<u8>, Error> {
        let name = format!("the layer {digest}");
        // Not shared, as whoever asks may keep this fetcher for longer than a registry stays the same.
        let url = format!("oci://{}", source.trim_start_matches("oci://"));
        let pull = async {
            self.layer(
                &Artifact::new(&url, self.credentials()?, None)?,
                digest,
                limit,
            )
            .await
        };
        pull.await
            .map_err(|problem| Error::Download { name, problem })
    }

    pub(super) async fn layer(
        &self,
        registry: &Artifact,
        digest: Digest,
        limit: usize,
    ) -> Result<Vec<u8>, Failure> {
        let layer = Descriptor::of_unknown_size(digest);
        let pull = async { (registry.open().await?.blob(&layer, limit).await).map_err(text) };
        (self.cached(registry.origin().await, Some(layer.digest.as_str()), pull)).await
    }

    pub(super) async fn pin_image(&self, url: &str, tags: Option<&Semver>) -> Result<Pin, Failure> {
        let reference = &image_reference(url).map_err(text)?;
        let wanted = tags.map_or_else(|| reference.version().into(), selection);
        let question = Question {
            kind: SourceKind::Image,
            url: &format!("{}/{}", reference.registry(), reference.repository()),
            name: "",
            wanted: &wanted,
            is_fixed: reference.digest().is_some(),
        };
        let ask = |locked: Option<Pinned>| async move {
            match locked {
                Some(locked) => Ok(Pin::of(locked)),
                None => self.find_image(reference, tags).await,
            }
        };
        self.settle(question, ask).await
    }

    async fn find_image(
        &self,
        reference: &Reference,
        tags: Option<&Semver>,
    ) -> Result<Pin, Failure> {
        let pin = |name: &str, digest: &Digest| Pin {
            name: name.into(),
            digest: digest.to_string(),
            ..Pin::default()
        };
        if let Some(digest) = reference.digest() {
            return Ok(pin("", digest));
        }
        let registry = self.registry_of(&reference.to_string())?;
        let repository = registry.open().await?;
        let tag = match tags {
            None => reference.version().to_owned(),
            Some(selection) => {
                let offered = repository.tags().await.map_err(text)?;
                (selection
                    .choose(&Vec::from_iter(offered.iter().map(String::as_str)))
                    .map_err(|it| NotFound.because(it))?)
                .into()
            }
        };
        Ok(pin(&tag, &repository.digest_of(&tag).await.map_err(text)?))
    }

    pub(super) async fn image_files(
        &self,
        url: &str,
        pin: &Pin,
        is_bundle: bool,
    ) -> Result<Files, Failure> {
        let reference = image_reference(url).map_err(text)?;
        let registry = self.registry_of(&reference.to_string())?;
        let origin = registry.origin().await;

        let list = async { layers_of(registry.open().await?, &pin.digest).await };
        let list = self
            .cached(origin, Some(&format!("layers {}", pin.digest)), list)
            .await?;
        let list: Vec<Descriptor> =
            serde_json::from_slice(&list).map_err(|it| Content.because(it))?;
        let mut layers = Layers::default();
        for layer in list {
            let bytes = (self.layer(&registry, layer.digest.clone(), MAX_INPUT_BYTES)).await?;
            layers = off_thread(move || {
                layers
                    .with(&bytes, layer.title())
                    .map_err(|it| Content.because(it))
            })
            .await?;
        }
        let mut files = off_thread(move || layers.finish()).await?;
        if is_bundle {
            let lock = files.get(IMAGE_LOCK);
            let lock = lock
                .ok_or_else(|| format!("it is not an imgpkg bundle, as it has no {IMAGE_LOCK}"))?;
            let moved = async {
                relocated(lock, registry.open().await?, &repository_name(&reference)).await
            };
            let lock = self
                .cached(origin, Some(&format!("lock {}", pin.digest)), moved)
                .await?;
            files.insert(IMAGE_LOCK, lock)?;
        }
        Ok(files)
    }
}

/// As JSON. Of an index, those of its first image.
async fn layers_of(repository: &Repository, digest: &str) -> Result<Vec<u8>, Failure> {
    let manifest = repository.image(digest).await.map_err(text)?;
    let sizes = manifest.layers.iter().map(|layer| layer.size);
    match manifest.layers.len() {
        0 => Err("it has no layers".into()),
        count
            if count > MOST_LAYERS
                || sizes.fold(0, u64::saturating_add) > MAX_INPUT_BYTES as u64 =>
        {
            Err(format!(
                "it has more than {MOST_LAYERS} layers or {} MiB",
                MAX_INPUT_BYTES >> 20
            )
            .into())
        }
        _ => serde_json::to_vec(&manifest.layers).map_err(|it| Content.because(it)),
    }
}

/// A bundle that was copied has all its images beside it, and the lock must lead there.
async fn relocated(lock: &[u8], repository: &Repository, name: &str) -> Result<Vec<u8>, Failure> {
    let documents =
        decode(IMAGE_LOCK, lock).and_then(|it| Reader::new(false).values(IMAGE_LOCK, &it));
    let mut document = documents
        .map_err(|it| Content.because(it))?
        .pop()
        .unwrap_or_default();
    let images = document.get_mut("images").and_then(Value::as_array_mut);
    for entry in images.into_iter().flatten() {
        let digest = entry["image"]
            .as_str()
            .and_then(|it| it.split_once('@')?.1.parse().ok());
        let digest: Digest =
            digest.ok_or_else(|| format!("{IMAGE_LOCK} has an image without a digest"))?;
        match repository.digest_of(digest.as_str()).await {
            Err(error) if error.is_not_found() => return Ok(lock.into()),
            found => entry["image"] = format!("{name}@{}", found.map_err(text)?).into(),
        }
    }
    Ok(to_yaml(&document).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_without_a_host_is_on_docker_hub() {
        for (image, want) in [
            ("nginx:1.2", "index.docker.io/library/nginx"),
            ("team/app", "index.docker.io/team/app"),
            ("docker.io/nginx", "index.docker.io/library/nginx"),
            ("localhost/app", "localhost/app"),
            ("registry.test:5000/a/b:1", "registry.test:5000/a/b"),
        ] {
            assert_eq!(repository_name(&image_reference(image).unwrap()), want);
        }
    }
}
