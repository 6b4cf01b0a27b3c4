//! Which of Flux's objects become the app's, and so may be pruned.

use std::collections::{BTreeSet, HashSet};

use belay_cluster::records::APP_LABEL;
use belay_directives::flux_inventory;
use belay_engine::Baseline;
use belay_manifest::Object;

use super::{NAME_LABEL, NAMESPACE_LABEL};
use crate::search::inherited;
use crate::{Error, Found, Result, Search};

/// Flux's installation, its CRDs and its resources. Deleting one could take apps along.
fn is_fluxes_own(object: &Object) -> bool {
    let group = match object.is_definition() {
        true => object.name(),
        false => object.group(),
    };
    group.ends_with(".fluxcd.io")
        || group.ends_with("fluxcd.controlplane.io")
        || object.label("app.kubernetes.io/part-of") == Some("flux")
        || (object.kind(), object.name()) == ("Namespace", "flux-system")
}

/// As in Flux, an object counts only if it is listed and still has both labels.
pub async fn inherit(found: &Found, search: &Search<'_>, baseline: &mut Baseline) -> Result<()> {
    let kustomization = &found.record;
    let listed =
        flux_inventory(kustomization).ok_or_else(|| Error::Inventory(found.title.clone()))?;
    let kinds = HashSet::from_iter(
        listed
            .iter()
            .map(|it| (it.group.as_str(), it.kind.as_str())),
    );
    let namespaces = BTreeSet::from_iter(listed.iter().map(|it| it.namespace.as_str()));
    let (namespace, name) = (kustomization.namespace(), kustomization.name());
    let selector = format!("{NAMESPACE_LABEL}={namespace},{NAME_LABEL}={name}");
    let labelled = search
        .find_by(&selector, baseline, Some(&kinds), namespaces)
        .await?;

    let listed = HashSet::<_>::from_iter(&listed);
    let wanted = HashSet::<_>::from_iter(search.documents.iter().map(|it| it.object.id()));
    let entries = &mut baseline.inventory.entries;
    let known = HashSet::<_>::from_iter(entries.iter().map(|it| it.id.clone()));
    let prunes = *kustomization.at(&["spec", "prune"]) == true;
    let is_member = |live: &&Object| {
        let id = live.id();
        let is_new =
            listed.contains(&id) && !known.contains(&id) && live.label(APP_LABEL).is_none();
        is_new && (wanted.contains(&id) || (prunes && !is_fluxes_own(live)))
    };
    entries.extend(labelled.iter().filter(is_member).map(inherited));
    Ok(())
}

/// Forgets those of a release's `objects` that are Flux's own. The app adopts any that it still renders.
pub fn leave_to_flux(objects: &[Object], baseline: &mut Baseline) {
    let theirs = HashSet::<_>::from_iter(
        objects
            .iter()
            .filter(|it| is_fluxes_own(it))
            .map(Object::id),
    );
    (baseline.inventory.entries).retain(|it| !(it.inherited && theirs.contains(&it.id)));
    if let Some((_, revision)) = &mut baseline.imported {
        (revision.documents).retain(|it| !theirs.contains(&it.object.id()));
    }
}
