//! Reads an entry until no new app appears.
//!
//! A reader is a pure function of its files and of what the apps have rendered, and each answer is
//! the whole stack. So an app is rendered again only if its spec has changed.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use belay_engine::Events;
use belay_manifest::{MAX_INPUT_BYTES, Redactor, clipped, decode, digest};
use belay_pipeline::input::Sources;
use belay_pipeline::{ReaderSetting, StackReader};
use belay_sandbox::{RenderedApp, RenderedObject, TextFile};
use belay_spec::{Member, StackSpec};
use futures::{StreamExt, stream};
use serde_json::json;

use crate::choose::{Choice, choose};
use crate::inputs::has_objects;
use crate::repository::Reach;
use crate::{App, Inputs, Rendered, Request, Stack, file, order, renders_at_once};

pub const MOST_APPS: usize = 5000;
/// Of calls to a reader. Each level of apps that make apps takes one or two.
pub const MOST_ROUNDS: usize = 32;
/// Of why an app stays, which is stored for each.
const MAX_REASON_BYTES: usize = 200;

/// By the app's id, each with a digest of what it was made from.
type Renders = HashMap<String, (String, Arc<Rendered>)>;

impl Stack {
    pub async fn read(request: &Request, sources: &Sources, events: &Events) -> Result<Self> {
        let inputs = Arc::new(Inputs::new(request, sources, events)?);
        let choice = match &request.reader {
            Some(name) => Choice::Reader(name.clone()),
            None if request.entry == "-" => Choice::StackFile("-".into()),
            None if !request.templaters.is_empty() => {
                Choice::StackFile(inputs.repository.entry.clone())
            }
            None => tokio::task::block_in_place(|| choose(&inputs.repository, sources.plugins()))?,
        };
        let (mut spec, mut renders) = match choice {
            Choice::StackFile(path) => (file::read(&path, request, &inputs).await?, Renders::new()),
            Choice::Reader(name) => by_reader(&name, request, &inputs).await?,
        };
        ensure!(!spec.apps.is_empty(), "`{}` has no apps", request.entry);
        inputs.warn_of_unused_directories(&spec.apps);
        // Any app may have been made from what could not be decrypted.
        let lacks = inputs.decrypted().lacks.clone();
        (spec.apps.iter_mut()).for_each(|it| it.incomplete.extend(lacks.clone()));
        let apps = order::arrange(spec.apps)?
            .into_iter()
            .map(|(member, needs)| App {
                rendered: renders.remove(&member.id).map(|it| it.1),
                member: member.into(),
                needs,
            });
        Ok(Self {
            name: (spec.name).unwrap_or_else(|| inputs.repository.default_name()),
            environment: request.environment.clone(),
            environments: spec.environments,
            apps: apps.collect(),
            inputs,
        })
    }
}

async fn by_reader(
    name: &str,
    request: &Request,
    inputs: &Arc<Inputs>,
) -> Result<(StackSpec, Renders)> {
    ensure!(
        request.entry != "-",
        "a reader needs a file or a directory, and cannot read standard input"
    );
    ensure!(
        request.templaters.is_empty(),
        "-t renders a stack file, so it cannot be used with --reader"
    );
    let setting = setting(name, request, inputs)?;
    let load = || StackReader::new(name, setting, &inputs.sources, &inputs.events);
    let mut reader = tokio::task::block_in_place(load)?;
    let (mut renders, mut views) = (Renders::new(), HashMap::<String, RenderedApp>::new());
    let (mut ids, mut redactor) = (Vec::<String>::new(), Redactor::default());
    let mut derived = BTreeSet::<String>::new();
    for _ in 0..MOST_ROUNDS {
        let shown = ids.iter().filter_map(|id| views.get(id).cloned()).collect();
        let answer = tokio::task::block_in_place(|| reader.read(shown, &mut redactor))?;
        // It may have passed on to any app what templaters have made from secrets.
        let mut secrets = reader.decrypted().clone();
        secrets.values.extend(derived.iter().cloned());
        secrets.is_from_reader = true;
        inputs.hide(&secrets);
        let spec = checked(&answer, &reader, inputs, &redactor)?;
        if reader.description.kinds.is_empty() {
            return Ok((spec, renders));
        }
        let wanted = spec.apps.iter().filter(|it| has_objects(it));
        let wanted = Vec::from_iter(wanted.map(|it| (it, input_digest(it))));
        let mut due =
            Vec::from_iter(wanted.iter().filter(|(member, digest)| {
                renders.get(&member.id).is_none_or(|it| it.0 != *digest)
            }));
        // An app that comes back needs no render, but the reader has yet to see its objects.
        let has_same_apps = wanted.iter().map(|it| &it.0.id).eq(&ids);
        ids = wanted.iter().map(|it| it.0.id.clone()).collect();
        if due.is_empty() && has_same_apps {
            return Ok((spec, renders));
        }
        // What an app lacks may be among the objects of the others.
        let is_whole = |member: &Member| member.incomplete.is_empty() && member.error.is_none();
        if due.iter().any(|it| is_whole(it.0)) {
            due.retain(|it| is_whole(it.0));
        }
        let reader = &reader;
        let jobs = Vec::from_iter(
            due.iter()
                .map(|it| async move { (it, inputs.outline(it.0, Some(reader)).await) }),
        );
        let mut done = stream::iter(jobs).buffer_unordered(renders_at_once());
        while let Some(((member, digest), rendered)) = done.next().await {
            for value in &rendered.decrypted.derived {
                redactor.learn_value(value.as_bytes());
                derived.insert(value.clone());
            }
            let view = view(member, &rendered, reader, &mut redactor);
            views.insert(member.id.clone(), view);
            renders.insert(member.id.clone(), (digest.clone(), rendered.into()));
        }
    }
    bail!(
        "the apps of reader `{name}` still change after {MOST_ROUNDS} rounds; they may nest without end"
    )
}

fn setting(name: &str, request: &Request, inputs: &Arc<Inputs>) -> Result<ReaderSetting> {
    let repository = &inputs.repository;
    let values = request.values.iter().map(|name| {
        let source = inputs.sources.local(name)?;
        ensure!(
            !source.is_directory(),
            "--values takes a file, and `{name}` is a directory"
        );
        let (_, bytes) = source
            .read(&mut { MAX_INPUT_BYTES })?
            .pop()
            .unwrap_or_default();
        let (name, text) = (name.clone(), decode(name, &bytes)?.into_owned());
        Ok(TextFile { name, text })
    });
    let options = request.options.iter().map(|option| {
        let own = option
            .strip_prefix(name)
            .and_then(|it| it.strip_prefix('.')?.split_once('='));
        let (key, value) = own.with_context(|| {
            format!("--option takes {name}.KEY=VALUE, as the reader is `{name}`")
        })?;
        Ok((key.into(), value.into()))
    });
    Ok(ReaderSetting {
        root: inputs.sources.local(&repository.shown(""))?,
        surroundings: inputs
            .sources
            .local(&repository.shown(repository.directory()))?,
        entry: repository.entry.clone(),
        is_directory: repository.is_directory,
        environment: request.environment.clone(),
        namespace: request.namespace.clone(),
        context: request.context.clone(),
        values: values.collect::<Result<_>>()?,
        options: options.collect::<Result<_>>()?,
        variables: request.variables.clone(),
        lookups: request.lookups.clone(),
        stack_sources: inputs.for_reader(),
    })
}

/// The answer, with each member's paths bound and what it says made safe to show.
fn checked(
    answer: &str,
    reader: &StackReader,
    inputs: &Inputs,
    redactor: &Redactor,
) -> Result<StackSpec> {
    let parsed = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(answer));
    let mut spec: StackSpec = parsed.map_err(|error| {
        anyhow!(
            "the answer of reader `{}` is no stack: {}",
            reader.name(),
            redactor.text(&error.to_string())
        )
    })?;
    let reach = Reach {
        repository: &inputs.repository,
        lacks_read_above: reader.lacks_read_above(),
        lacks_fetch: reader.lacks_fetch(),
    };
    admit(&mut spec, &reach)?;
    for member in &mut spec.apps {
        let said = member.error.iter_mut().chain(&mut member.incomplete);
        let said = said.chain(&mut member.stays);
        said.for_each(|it| *it = belay_fetch::without_url_tokens(&redactor.text(it)));
        member.stays = (member.stays.take()).map(|it| clipped(&it, MAX_REASON_BYTES));
    }
    Ok(spec)
}

/// A member that names what it may not is given that as its error.
pub(crate) fn admit(spec: &mut StackSpec, reach: &Reach) -> Result<()> {
    ensure!(
        spec.apps.len() <= MOST_APPS,
        "a stack may have at most {MOST_APPS} apps, and this has {}",
        spec.apps.len()
    );
    for member in &mut spec.apps {
        if member.id.is_empty() {
            member.id = order::title(member);
        }
        let namespace = order::namespace(member).unwrap_or("default");
        let named =
            belay_cluster::records::App::new(&member.spec.name, namespace).map_err(Into::into);
        let is_bound = has_objects(member) && member.error.is_none();
        let outcome = named.and_then(|_| match is_bound {
            true if member.spec.sources.is_empty() => Err(anyhow!("the app has no source")),
            true => reach.bind(member),
            false => Ok(()),
        });
        if let Err(error) = outcome {
            member.error = Some(format!("{}{error:#}", order::place(member)));
        }
    }
    Ok(())
}

pub(crate) fn input_digest(member: &Member) -> String {
    let spec = &member.spec;
    let input = json!([
        spec.name,
        spec.target,
        spec.sources,
        spec.steps,
        spec.values,
        spec.shared_values,
        spec.overriding_values,
        spec.step_options
    ]);
    digest(&json!([
        input,
        member.references,
        member.logins,
        member.error,
        member.own_repositories,
        member.lenient_decryption
    ]))
}

fn view(
    member: &Member,
    rendered: &Rendered,
    reader: &StackReader,
    redactor: &mut Redactor,
) -> RenderedApp {
    let objects = rendered.documents.iter().filter_map(|it| {
        let object = reader.view_of(&it.object)?;
        redactor.learn(&it.object);
        Some(RenderedObject {
            object,
            file: it.origin.file.to_string(),
            line: it.origin.line.try_into().ok().filter(|it| *it > 0),
        })
    });
    RenderedApp {
        id: member.id.clone(),
        objects: objects.collect(),
        lacks: rendered
            .lacks
            .iter()
            .chain(&rendered.error)
            .cloned()
            .collect(),
    }
}
