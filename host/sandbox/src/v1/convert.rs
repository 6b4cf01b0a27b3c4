//! Converts between the contract's generated types and the public ones.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{NO_EXTRA, read, rule, template, types};
use crate::{
    Action, CheckRequest, Failure, FileChange, Input, KindPattern, Location, Operation, Output,
    ReadRequest, ReaderDescription, Relation, RenderRequest, Rendered, RenderedApp, RenderedObject,
    RuleDescription, State, TemplaterDescription, TextFile, ValueLayer, Verdict, Want,
};

pub(super) fn all<A, B: From<A>>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(B::from).collect()
}

fn timestamp(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_millis().try_into().unwrap_or(u64::MAX)
}

impl From<types::Failure> for Failure {
    fn from(failure: types::Failure) -> Self {
        let trace = failure.trace.into_iter().map(|at| Location {
            file: at.file,
            line: at.line,
            column: at.column,
            text: at.text,
        });
        Self {
            message: failure.message,
            trace: trace.collect(),
        }
    }
}

impl From<rule::Description> for RuleDescription {
    fn from(description: rule::Description) -> Self {
        let kinds = description.kinds.into_iter();
        let kinds = kinds.map(|rule::KindPattern { group, kind }| KindPattern { group, kind });
        Self {
            version: description.version,
            kinds: kinds.collect(),
        }
    }
}

impl From<rule::Want> for Want {
    fn from(want: rule::Want) -> Self {
        Self {
            api_version: want.api_version,
            kind: want.kind,
            relation: match want.relation {
                rule::Relation::Children(selector) => Relation::Children { selector },
                rule::Relation::Named(rule::Neighbour { namespace, name }) => {
                    Relation::Named { namespace, name }
                }
            },
        }
    }
}

impl From<Want> for rule::Want {
    fn from(want: Want) -> Self {
        Self {
            api_version: want.api_version,
            kind: want.kind,
            relation: match want.relation {
                Relation::Children { selector } => rule::Relation::Children(selector),
                Relation::Named { namespace, name } => {
                    rule::Relation::Named(rule::Neighbour { namespace, name })
                }
            },
        }
    }
}

pub(super) fn check_request(request: CheckRequest, config: &str) -> rule::CheckRequest {
    rule::CheckRequest {
        object: request.object,
        related: request.related,
        unreadable: all(request.unreadable),
        config: config.to_owned(),
        operation: match request.operation {
            Operation::Reconcile => rule::Operation::Reconcile,
            Operation::Delete => rule::Operation::Delete,
        },
        now: timestamp(request.now),
        extra: NO_EXTRA.into(),
    }
}

impl From<rule::Verdict> for Verdict {
    fn from(verdict: rule::Verdict) -> Self {
        Self {
            state: match verdict.state {
                rule::State::Ready => State::Ready,
                rule::State::Idle => State::Idle,
                rule::State::Progressing => State::Progressing,
                rule::State::Degraded => State::Degraded,
                rule::State::Failed => State::Failed,
            },
            message: verdict.message,
            unblocks: verdict.unblocks,
            recheck_after: verdict.recheck_after_ms.map(Duration::from_millis),
        }
    }
}

impl From<template::Description> for TemplaterDescription {
    fn from(description: template::Description) -> Self {
        let extra: serde_json::Value = serde_json::from_str(&description.extra).unwrap_or_default();
        Self {
            refuses_values: extra["takesValues"] == false,
            version: description.version,
            markers: description.markers,
        }
    }
}

impl From<RenderRequest> for template::RenderRequest {
    fn from(request: RenderRequest) -> Self {
        let setting = |(key, value)| template::Setting { key, value };
        let secret = |(name, data)| template::NamedBytes { name, data };
        let extra = serde_json::json!({"deploying": request.deploying, "clock": timestamp(SystemTime::now()), "revisions": request.revisions});
        Self {
            app: request.app,
            namespace: request.namespace,
            action: match request.action {
                Action::Install => template::Action::Install,
                Action::Upgrade => template::Action::Upgrade,
            },
            revision: request.revision,
            now: timestamp(request.now),
            cluster: template::Cluster {
                version: request.kube_version,
                apis: request.apis,
            },
            inputs: all(request.inputs),
            previous: request.previous.map(all),
            values: all(request.values),
            options: request.options.into_iter().map(setting).collect(),
            secrets: request.secrets.into_iter().map(secret).collect(),
            extra: extra.to_string(),
        }
    }
}

impl From<Input> for template::Input {
    fn from(Input { path, name, kind }: Input) -> Self {
        let kind = kind.into();
        Self { path, name, kind }
    }
}

impl From<TextFile> for template::TextFile {
    fn from(TextFile { name, text }: TextFile) -> Self {
        Self { name, text }
    }
}

impl From<template::TextFile> for TextFile {
    fn from(template::TextFile { name, text }: template::TextFile) -> Self {
        Self { name, text }
    }
}

impl From<ValueLayer> for template::ValueLayer {
    fn from(layer: ValueLayer) -> Self {
        match layer {
            ValueLayer::File(file) => Self::File(file.into()),
            ValueLayer::Set(argument) => Self::Set(argument),
            ValueLayer::SetString(argument) => Self::SetString(argument),
            ValueLayer::SetJson(argument) => Self::SetJson(argument),
            ValueLayer::SetFile { key, data } => {
                Self::SetFile(template::NamedBytes { name: key, data })
            }
        }
    }
}

impl From<template::FileChange> for FileChange {
    fn from(template::FileChange { path, data }: template::FileChange) -> Self {
        Self { path, data }
    }
}

impl From<template::RenderResponse> for Rendered {
    fn from(response: template::RenderResponse) -> Self {
        Self {
            output: match response.output {
                template::Output::Manifests(files) => Output::Manifests(all(files)),
                template::Output::Tree(changes) => Output::Tree(all(changes)),
            },
            notes: response.notes,
            about: serde_json::from_str(&response.extra).unwrap_or_default(),
        }
    }
}

impl From<read::Description> for ReaderDescription {
    fn from(description: read::Description) -> Self {
        let kinds = description.kinds.into_iter();
        let kinds = kinds.map(|read::KindPattern { group, kind }| KindPattern { group, kind });
        Self {
            version: description.version,
            markers: description.markers,
            signatures: description.signatures,
            kinds: kinds.collect(),
        }
    }
}

impl From<ReadRequest> for read::ReadRequest {
    fn from(request: ReadRequest) -> Self {
        let setting = |(key, value)| read::Setting { key, value };
        let file = |TextFile { name, text }| read::TextFile { name, text };
        let object =
            |RenderedObject { object, file, line }| read::RenderedObject { object, file, line };
        let app = |RenderedApp { id, objects, lacks }| read::RenderedApp {
            id,
            objects: objects.into_iter().map(object).collect(),
            lacks,
        };
        Self {
            root: request.root,
            entry: request.entry,
            kind: request.kind.into(),
            environment: request.environment,
            namespace: request.namespace,
            context: request.context,
            values: request.values.into_iter().map(file).collect(),
            options: request.options.into_iter().map(setting).collect(),
            rendered: request.rendered.into_iter().map(app).collect(),
            extra: serde_json::json!({"now": timestamp(request.now)}).to_string(),
        }
    }
}
