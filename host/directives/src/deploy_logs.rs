//! Which pods' logs a deploy shows as it goes.

use belay_engine::{LogChoice, Plan};

use crate::annotations;

/// None if the plan asks for no logs, so that no pod need be watched.
pub fn deploy_logs(plan: &Plan, all: bool) -> Option<Box<LogChoice>> {
    let documents = &plan.revision()?.documents;
    let mut objects = documents.iter().map(|document| &document.object.0);
    if !all && !objects.any(|it| annotations::is_anywhere(it, "deploy-logs")) {
        return None;
    }
    Some(Box::new(move |pod, was_there, container| {
        let wanted = annotations::get(pod, "deploy-logs")
            .and_then(|text| annotations::logged_pods(text).ok());
        let names =
            annotations::get(pod, "deploy-logs-container-names").filter(|names| !names.is_empty());
        (all || wanted.is_some_and(|(new, existing)| if was_there { existing } else { new }))
            && names.is_none_or(|names| names.split(',').any(|name| name.trim() == container))
    }))
}
