//! When Argo CD would leave an app's objects in place, though its Application has left the repository.

use serde_json::Value;

use crate::application::SyncOptions;
use crate::data::{items, text};

const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

/// `set` has made the Application, and `parent` has rendered the one or the other.
pub fn reason(
    application: &Value,
    set: Option<&Value>,
    parent: Option<&Value>,
) -> Option<&'static str> {
    let finalizers = items(&application["metadata"]["finalizers"]);
    let mut names = finalizers.iter().filter_map(Value::as_str);
    // A set gives the finalizer to the Applications that have none.
    let cascades = names.any(|it| it.split('/').next() == Some(FINALIZER))
        || (set.is_some() && finalizers.is_empty());
    let policy = set.map_or(&Value::Null, |it| &it["spec"]["syncPolicy"]);
    let set_deletes = matches!(
        text(policy, "/applicationsSync"),
        "" | "sync" | "create-delete"
    );
    Some(if policy["preserveResourcesOnDeletion"] == true {
        "its ApplicationSet has `preserveResourcesOnDeletion`"
    } else if !set_deletes {
        "its ApplicationSet's `applicationsSync` does not delete"
    } else if is_marked(application) || set.is_some_and(is_marked) {
        "a sync option forbids pruning or deleting it"
    } else if parent.is_some_and(keeps_children) {
        "the Application above it does not prune"
    } else if !cascades {
        "its Application has no resources finalizer"
    } else {
        return None;
    })
}

fn forbids_removal<'a>(options: impl Iterator<Item = &'a str>) -> bool {
    let options = SyncOptions(options.map(Into::into).collect());
    options.forbids("Prune") || options.forbids("Delete")
}

fn is_marked(object: &Value) -> bool {
    let options = &object["metadata"]["annotations"]["argocd.argoproj.io/sync-options"];
    forbids_removal(options.as_str().unwrap_or_default().split(','))
}

fn keeps_children(application: &Value) -> bool {
    let policy = &application["spec"]["syncPolicy"];
    policy["automated"]["prune"] != true
        || policy["automated"]["enabled"] == false
        || forbids_removal(
            items(&policy["syncOptions"])
                .iter()
                .filter_map(Value::as_str),
        )
}
