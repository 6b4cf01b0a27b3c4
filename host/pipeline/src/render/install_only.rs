//! Finds what only an install renders, such as a first password that its user is to change.
//!
//! A retry, a repair and a rollback deploy an install's manifests again. A chart expects that the next
//! upgrade would leave those parts alone, so they must not be set back.

use belay_cluster::records::InstallOnly;
use belay_directives::is_hook;

use super::Target;
use super::differences::{differences, pairs, pointer};
use super::repeat::{AppRender, Draft};

impl AppRender {
    /// `install` is the render for `target`.
    pub(super) fn install_only(&self, install: &Draft, target: &Target) -> Vec<InstallOnly> {
        let upgrade = |revision| {
            let target = Target {
                is_upgrade: true,
                revision,
                remembered: install.rendering.remembered.clone(),
                ..target.clone()
            };
            self.attempt(&target).0.ok()
        };
        // Some charts ask whether the revision is the first.
        let next = upgrade(target.revision.saturating_add(1));
        let Some(next) = next.filter(|it| !it.objects().eq(install.objects())) else {
            return Vec::new();
        };
        let dropped = pairs(&install.documents, &next.documents).into_iter();
        let dropped = dropped.filter_map(|it| it.old.filter(|_| it.new.is_none()));
        let mut found = Vec::from_iter(dropped.map(|object| (object, Vec::new())));
        // A field that only holds the revision is not the install's.
        let same_revision = upgrade(target.revision);
        for pair in (same_revision.iter()).flat_map(|it| pairs(&install.documents, &it.documents)) {
            if let Some((old, new)) = pair.old.zip(pair.new).filter(|(old, new)| old != new) {
                let own = differences(old, new).into_iter();
                let own = own.filter(|it| !it.old.is_null() && !it.is_of_name());
                let fields = Vec::from_iter(own.map(|mut it| {
                    if old.is_secret() && it.is_of_data() {
                        it.path[0] = "data".into();
                    }
                    pointer(&it.path)
                }));
                found.extend((!fields.is_empty()).then_some((old, fields)));
            }
        }
        let found = found.into_iter().filter(|(object, _)| !is_hook(object));
        let entry = |(object, fields): (&belay_manifest::Object, _)| InstallOnly {
            object: object.id(),
            fields,
        };
        found.map(entry).collect()
    }
}
