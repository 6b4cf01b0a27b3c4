//! Spares an app its render if it would read nothing but what an earlier render has read.
//!
//! Such an app needs only an outline: what tells it from the other side's, and what a reader
//! wants to see of it. Only an app that is made from the checkout alone has one.

use belay_engine::Claim;
use belay_fetch::{Footprint, Look};
use belay_manifest::{Document, Object, Origin as Place, digest};
use belay_pipeline::StackReader;
use belay_spec::{AppSpec, Member, Origin, Values};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::expand::input_digest;
use crate::{Inputs, Rendered};

/// For one spec. Branches that differ only in the content of files share one.
const MOST_FOOTPRINTS: usize = 4;

#[derive(Serialize, Deserialize)]
struct Outline {
    /// Each with its file and line.
    objects: Vec<(String, usize, Value)>,
    lacks: Vec<String>,
    claims: Vec<Claim>,
}

pub(super) fn all_values(spec: &AppSpec) -> impl Iterator<Item = &Values> + Clone {
    let of_steps = spec.steps.iter().flat_map(|it| &it.values);
    (spec.values.iter().chain(of_steps))
        .chain(spec.shared_values.iter().chain(&spec.overriding_values))
}

impl Inputs {
    /// The app's render, or with `--base` perhaps only its outline.
    pub(crate) async fn outline(&self, member: &Member, reader: Option<&StackReader>) -> Rendered {
        let cache = self
            .sources
            .impersonal_cache()
            .zip(self.sources.confinement());
        let found =
            cache.and_then(|(cache, it)| Some((cache, &it.snapshot, self.key(member, reader)?)));
        let Some((cache, snapshot, key)) = found else {
            return self.render(member).await;
        };
        let identity = |looks: &[Look]| Some(format!("{key} {}", snapshot.digest_of(looks)?));
        let mut known: Vec<Vec<Look>> = cache.recall(&key).unwrap_or_default();
        for identity in known.iter().filter_map(|it| identity(it)) {
            if let Some(Outline {
                objects,
                lacks,
                claims,
            }) = cache.recall(&identity)
            {
                let documents = objects.into_iter().map(|(file, line, object)| Document {
                    origin: Place::new(file, line),
                    object: Object(object),
                });
                return Rendered {
                    documents: documents.collect(),
                    lacks,
                    identity: Some(identity),
                    outlined: Some(claims),
                    ..Rendered::default()
                };
            }
        }
        let footprint = Footprint::default();
        let mut rendered = self
            .render_from(member, &self.sources.watched(&footprint))
            .await;
        let looks = footprint.looks();
        rendered.identity = identity(&looks).filter(|_| rendered.is_self_contained);
        if let Some(identity) = &rendered.identity {
            let is_wanted = |it: &&Document| reader.is_some_and(|reader| reader.wants(&it.object));
            let objects = rendered.documents.iter().filter(is_wanted);
            let objects = objects.map(|it| {
                (
                    it.origin.file.to_string(),
                    it.origin.line,
                    it.object.0.clone(),
                )
            });
            let (objects, lacks) = (objects.collect(), rendered.lacks.clone());
            let claims = super::overlaps::claims_in(&rendered.documents);
            cache.store(
                identity,
                &Outline {
                    objects,
                    lacks,
                    claims,
                },
            );
            if !known.contains(&looks) {
                known.insert(0, looks);
                known.truncate(MOST_FOOTPRINTS);
                cache.store(&key, &known);
            }
        }
        rendered
    }

    /// Stands for all that a render depends on but its files, unless that is on a server too.
    fn key(&self, member: &Member, reader: Option<&StackReader>) -> Option<String> {
        let is_remote = |it: &Values| matches!(it, Values::File(it) | Values::SetFile(it) if it.contains("://"));
        if member.error.is_some()
            || !crate::inputs::has_objects(member)
            || all_values(&member.spec).any(is_remote)
        {
            return None;
        }
        let mut directories = Vec::new();
        for source in self.sources_of(member) {
            directories.push(match source.origin {
                Origin::Checkout { root, .. } => self.sources.own_directory(&root)?,
                Origin::Local(_) | Origin::Inline(_) => String::new(),
                _ => return None,
            });
        }
        let plugins = self.plugin_digests.get_or_init(|| {
            let all = self.sources.plugins().all();
            Value::from_iter(
                all.map(|(entry, it)| json!([entry.name(), it.ok().and_then(|it| it.digest)])),
            )
        });
        Some(digest(&json!([
            input_digest(member),
            member.spec.options.allow_duplicate_keys,
            directories,
            plugins,
            reader.map(StackReader::name),
            self.kube_version,
            self.decrypted().lacks,
        ])))
    }
}
