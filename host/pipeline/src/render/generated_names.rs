//! Names the objects that have a `generateName` and are no hooks, so that the app can find them again.
//!
//! A Job or a Pod gets a new name for each new run. Any other kind keeps one, and is updated.

use std::collections::HashMap;

use belay_directives::hook_of;
use belay_manifest::{Document, ObjectId, digest};
use serde_json::{Value, json};

use super::Target;
use super::repeat::{AppRender, Renewal};
use super::triggers::runs_once;

impl AppRender {
    /// Returns why some of them are new.
    pub(super) fn generate_names(
        &self,
        documents: &mut [Document],
        target: &Target,
    ) -> Vec<(ObjectId, String)> {
        let (mut counts, mut reasons) = (HashMap::new(), Vec::new());
        if documents.iter().all(|it| it.object.name_prefix().is_none()) {
            return reasons;
        }
        // For templaters the revision moves on only when it should. Plain input is its own output.
        let run: Value = if self.renderer.has_templaters() || self.renewal == Renewal::EachDeploy {
            target.revision.into()
        } else {
            let public = documents.iter().filter(|it| !it.object.is_secret());
            digest(&public.map(|it| digest(&it.object.0)).collect()).into()
        };
        for Document { object, .. } in documents {
            let prefix = object.name_prefix().map(String::from);
            if prefix.is_none() || hook_of(object, self.runs_chart_hooks).is_some() {
                continue;
            }
            let count = counts.entry((object.id(), prefix)).or_insert(0);
            *count += 1;
            let run = runs_once(object).then_some(&run);
            object.generate_name(&json!([self.app, count, run]));
            reasons.extend(run.map(|_| (object.id(), "its name is generated for each run".into())));
        }
        reasons
    }
}
