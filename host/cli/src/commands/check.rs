//! `check`: verdicts on objects in files, with no cluster.

use std::sync::Arc;

use anyhow::{Result, ensure};
use belay_directives::wait_rules_in;
use belay_manifest::Object;
use belay_pipeline::Target;
use belay_pipeline::input::{Sources, User};
use belay_readiness::{Chain, Depth, Intent, Snapshot, Subject, Verdict};
use belay_report::Table;
use belay_spec::AppSpec;
use serde_json::json;

use crate::show;
use crate::{Session, args};

struct Judged<'a> {
    object: &'a Object,
    verdict: Verdict,
    /// The links before the deciding one, if they were asked for.
    abstained: Option<Vec<String>>,
}

pub async fn check(args: args::Check, session: &Session) -> Result<()> {
    let (chain, objects) = read(args.files, session).await?;
    ensure!(!objects.is_empty(), "the input has no objects");
    let view = Snapshot::new(objects.iter().cloned());
    let now = jiff::Timestamp::now();
    let mut all = Vec::new();
    for object in &objects {
        let subject = Subject {
            object,
            view: &view,
            intent: Intent::Reconcile,
            now,
        };
        let verdict = chain.judge(&subject, Depth::Always)?.verdict;
        let abstained = args.explain.then(|| chain.abstaining(&subject));
        all.push(Judged {
            object,
            verdict,
            abstained: abstained.transpose()?,
        });
    }
    show::print(&match (session.json, args.explain) {
        (true, _) => all.iter().map(Judged::json_line).collect(),
        (false, true) => explanation(&all),
        (false, false) => table(&all),
    })
}

async fn read(files: Vec<String>, session: &Session) -> Result<(Chain, Vec<Arc<Object>>)> {
    let spec = AppSpec {
        sources: belay_dialects::arguments::sources(&files, &[])?,
        ..AppSpec::default()
    };
    let plugins = session.plugins()?;
    let sources = Sources::for_user(plugins.clone(), User::default());
    let renderer = sources.renderer(&spec, &session.events).await?;
    let mut documents = renderer.objects(&renderer.render(&Target::default())?)?;
    let plugins = plugins.for_app(&documents).await?;
    let chain = plugins.chain(wait_rules_in(&mut documents, plugins.starlark())?)?;
    let objects = documents.into_iter().map(|it| Arc::new(it.object));
    Ok((chain, objects.collect()))
}

impl Judged<'_> {
    fn json_line(&self) -> String {
        let mut line = json!(self.verdict);
        line["kind"] = self.object.kind().into();
        line["name"] = self.object.name().into();
        if let Some(abstained) = &self.abstained {
            line["abstained"] = json!(abstained);
        }
        belay_manifest::json_line(&line)
    }
}

fn table(all: &[Judged]) -> String {
    let mut table = Table::new(["KIND", "NAME", "STATE", "RULE", "MESSAGE"]);
    for judged in all {
        let (object, verdict) = (judged.object, &judged.verdict);
        let (kind, name, state) = (object.kind(), object.name(), verdict.state.to_string());
        table.row([kind, name, &state, &verdict.rule, &verdict.message]);
    }
    table.text()
}

/// A row for each link that was asked. An object's last row is the one that decided.
fn explanation(all: &[Judged]) -> String {
    let mut table = Table::new(["KIND", "NAME", "RULE", "ANSWER", "MESSAGE"]);
    for judged in all {
        let (object, verdict) = (judged.object, &judged.verdict);
        let (kind, name, state) = (object.kind(), object.name(), verdict.state.to_string());
        for rule in judged.abstained.iter().flatten() {
            table.row([kind, name, rule, "abstained", ""]);
        }
        table.row([kind, name, &verdict.rule, &state, &verdict.message]);
    }
    table.text()
}
