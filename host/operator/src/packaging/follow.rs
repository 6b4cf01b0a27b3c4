//! Follows an install or a repository from outside, and replays what the operator reports as the
//! events of a deploy.

use anyhow::{Result, bail};
use belay_cluster::{Change, Cluster, Feed};
use belay_engine::{Event, Events, Op};
use belay_manifest::{Object, ObjectId};
use belay_readiness::{Report, State, Verdict};
use belay_spec::schema::{Time, stored};
use tokio::sync::mpsc;

use super::INSTALL;
use crate::app::marks::{REQUEST, Request};
use crate::carvel::status::{GroupKind, Status};
use crate::carvel::{APP, status};
use crate::kind::Kind;
use crate::runtime::Background;

/// Once `object` is stored, the operator runs it even if nothing has changed.
pub fn ask_for_run(object: &mut Object) {
    let request = format!("{} {}", Request::Kick, jiff::Timestamp::now());
    object.set_annotation(REQUEST, Some(&request));
}

/// Waits until the operator is done with `object` as it has just been written. Returns it, unless
/// it has gone.
pub async fn await_outcome(
    cluster: &Cluster,
    kind: Kind,
    mut object: Object,
    events: &Events,
) -> Result<Option<Object>> {
    let [namespace, name, uid] =
        [object.namespace(), object.name(), object.uid()].map(String::from);
    let (sender, mut changes) = mpsc::unbounded_channel();
    let watch = |watched: Kind, from: Option<&str>| {
        let feed = Feed::of_one(&watched.scope(&namespace), &name, from);
        let sender = sender.clone();
        let send = move |change: Change| drop(sender.send((watched, change)));
        Background::spawn(feed.run(cluster.clone(), send))
    };
    let _own = watch(kind, Some(object.resource_version()));
    let _app = (kind == INSTALL).then(|| watch(APP, None));
    let mut replay = Replay::default();
    if kind != INSTALL {
        replay.take(Some(&object), events);
    }
    while matches!(is_settled(&object), Ok(false)) {
        let Some((watched, change)) = changes.recv().await else {
            break;
        };
        let newer = match change.into_object() {
            Err(_) if watched != kind => continue,
            newer => newer?,
        };
        if watched != INSTALL {
            replay.take(newer.as_ref(), events);
        }
        match newer.filter(|it| it.uid() == uid) {
            _ if watched != kind => {}
            Some(newer) => object = newer,
            None if object.is_being_deleted() => return Ok(None),
            None => bail!("it has been deleted"),
        }
    }
    // The App's watch may be behind the install's.
    if kind == INSTALL
        && let Ok(app) = cluster.get(&APP.scope(&namespace), &name).await
    {
        replay.take(app.as_ref(), events);
    }
    is_settled(&object).map(|_| Some(object))
}

fn is_settled(object: &Object) -> Result<bool> {
    let (recalled, is_deleting) = (status::recall(object), object.is_being_deleted());
    match recalled.failure {
        _ if object.is_observed() && recalled.is_suspended && !is_deleting => Ok(true),
        _ if object.annotation(REQUEST).is_some() && !is_deleting => Ok(false),
        Some(failure) => bail!(failure),
        None => Ok(recalled.is_ready && !is_deleting),
    }
}

/// Knows which lines of `status.deploy.stdout` have been shown. It holds only a run's last ones.
#[derive(Default)]
struct Replay {
    /// When it started; none before the first look.
    run: Option<Option<Time>>,
    shown: Vec<String>,
}

impl Replay {
    fn take(&mut self, object: Option<&Object>, events: &Events) {
        let status: Option<Status> = object.map(|it| stored(it, "status"));
        let deploy = status.and_then(|it| it.deploy).unwrap_or_default();
        let run = deploy.step.started_at;
        let stdout = deploy.step.stdout.unwrap_or_default();
        let lines = Vec::from_iter(stdout.lines().map(String::from));
        let associated = deploy.kapp.unwrap_or_default().associated_resources;
        let is_earlier_run = self.run.is_none() && deploy.finished == Some(true);
        if self.run.as_ref() != Some(&run) {
            self.shown.clear();
        }
        let overlap = (1..=lines.len()).rfind(|count| self.shown.ends_with(&lines[..*count]));
        let new = &lines[overlap.unwrap_or(0)..];
        for line in new.iter().filter(|_| !is_earlier_run) {
            match event_of(line, &associated.group_kinds) {
                Some(event) => events.emit(event),
                None => events.note(line.clone()),
            }
        }
        (self.run, self.shown) = (Some(run), lines);
    }
}

fn event_of(line: &str, kinds: &[GroupKind]) -> Option<Event> {
    use Op::{Adopt, Create, Delete, Orphan, Replace, Run, Update};
    let id = |text: &str| {
        let (kind, path) = text.split_once(' ')?;
        let group = &kinds.iter().find(|it| it.kind == kind)?.group;
        let (namespace, name) = path.split_once('/').unwrap_or(("", path));
        Some(ObjectId::new(group, kind, namespace, name))
    };
    if let Some(message) = line.strip_prefix("warning: ").map(Into::into) {
        return Some(Event::Warning { message });
    }
    for op in [Create, Adopt, Update, Replace, Run, Delete, Orphan] {
        if let Some(rest) = line.strip_prefix(&format!("{} ", op.done())) {
            return Some(Event::Wrote { id: id(rest)?, op });
        }
    }
    let (subject, message) = line.split_once(": ")?;
    let mut done = [State::Ready, State::Idle].into_iter();
    let verdict = match done.find(|it| it.to_string() == message) {
        Some(state) => Verdict::new(state, "operator", ""),
        None => Verdict::new(State::Progressing, "operator", message),
    };
    Some(Event::Judged(Report::new(id(subject)?, verdict)))
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use serde_json::json;

    use super::*;

    #[test]
    fn each_line_of_the_awaited_run_is_replayed_once() {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let (log, mut replay) = (seen.clone(), Replay::default());
        let events = Events::new(move |event| log.lock().unwrap().push(json!(event)));
        for (finished, run, stdout) in [
            (true, "before", "created Job n/old"),
            (false, "now", "plan: 1 to create\ncreated Job n/a"),
            (false, "now", "created Job n/a\nJob n/a: running: 1 pod"),
            (
                false,
                "now",
                "created Job n/a\nJob n/a: running: 1 pod\nJob n/a: ready",
            ),
        ] {
            let kapp =
                json!({"associatedResources": {"groupKinds": [{"group": "batch", "kind": "Job"}]}});
            let status = json!({"deploy": {"finished": finished, "startedAt": run, "stdout": stdout, "kapp": kapp}});
            replay.take(Some(&Object(json!({"status": status}))), &events);
        }
        let seen = seen.lock().unwrap();
        assert_eq!(
            Vec::from_iter(seen.iter().map(|it| &it["event"])),
            ["note", "wrote", "judged", "judged"]
        );
        assert_eq!(seen[1]["group"], "batch");
        assert_eq!(seen[2]["verdict"]["message"], "running: 1 pod");
        assert_eq!(seen[3]["verdict"]["state"], "ready");
    }
}
