//! `belay package repository`.

use anyhow::{Result, ensure};
use belay_cluster::Mode;
use belay_manifest::{Object, drop_nulls};
use belay_operator::Kind;
use belay_operator::packaging::REPOSITORY;
use belay_report::Table;
use serde_json::json;

use super::resource::{self, Resource, description, details};
use crate::Session;
use crate::args::{PackageRepositories, RepositorySource};

pub async fn run(command: PackageRepositories, session: &Session) -> Result<()> {
    match command {
        PackageRepositories::List(place) => {
            let all = resource::list(REPOSITORY, &place, session).await?;
            session.show(json!({"repositories": all}), || {
                let mut table = Table::new(["NAMESPACE", "NAME", "SOURCE", "STATUS"]);
                all.iter().for_each(|it| {
                    table.row([it.namespace(), it.name(), &source(it), description(it)])
                });
                table.text()
            })
        }
        PackageRepositories::Get(args) => {
            let repository = Resource::new(REPOSITORY, &args.name, session).await?;
            let it = repository.get().await?;
            let status = it.at(&["status"]);
            let text = details(&[
                ("Name", &it.name().into()),
                ("Namespace", &it.namespace().into()),
                ("Source", &source(&it).into()),
                ("Revision", &status["fetch"]["stdout"]),
                ("Status", &description(&it).into()),
                ("Error", &status["usefulErrorMessage"]),
                ("Last reconciliation", &status["deploy"]["stdout"]),
            ]);
            session.show(it.0, || text)
        }
        PackageRepositories::Add(args) => add(args, false, session).await,
        PackageRepositories::Update(args) => add(args, true, session).await,
        PackageRepositories::Kick(args) => {
            let repository = Resource::new(REPOSITORY, &args.repository.name, session).await?;
            repository.kick(&args.waiting).await
        }
        PackageRepositories::Delete(args) => {
            let repository = Resource::new(REPOSITORY, &args.repository.name, session).await?;
            let live = repository.get().await?;
            repository.confirm(&format!(
                "This deletes the repository {} and its packages.",
                live.name()
            ))?;
            repository.report_deleted(repository.delete(&live, &args.waiting).await?)
        }
    }
}

fn source(repository: &Object) -> String {
    let fetch = repository.at(&["spec", "fetch"]).as_object();
    let Some((kind, it)) = fetch.into_iter().flatten().next() else {
        return String::new();
    };
    let address = it["url"].as_str().or(it["image"].as_str());
    format!("({kind}) {}", belay_fetch::shown_url(address.unwrap_or("")))
}

async fn add(args: RepositorySource, must_exist: bool, session: &Session) -> Result<()> {
    let repository = Resource::new(REPOSITORY, &args.action.repository.name, session).await?;
    let last_part = args.url.rsplit('/').next().unwrap_or_default();
    let is_fixed = last_part.contains([':', '@']);
    ensure!(
        !is_fixed || args.semver_tag_constraints.is_none(),
        "--url has a tag or digest, so --semver-tag-constraints has nothing to choose"
    );
    let before = repository.to_edit(must_exist).await?;
    let earlier_secret = before
        .at(&["spec", "fetch", "imgpkgBundle", "secretRef"])
        .clone();
    let mut fetch = json!({"imgpkgBundle": {
        "image": args.url,
        "tagSelection": (!is_fixed).then(|| json!({"semver": {"constraints": args.semver_tag_constraints}})),
        "secretRef": args.secret_ref.map_or(earlier_secret, |name| json!({"name": name})),
    }});
    drop_nulls(&mut fetch);
    let mut after = before.clone();
    after.set(&["spec", "fetch"], fetch);
    if args.dry_run {
        after.remove(&["metadata", "uid"]);
        return session.show_manifests([&after]);
    }
    let (cluster, namespaces) = (repository.cluster, Kind::NAMESPACE.scope(""));
    let name = repository.namespace;
    if args.create_namespace && cluster.get(&namespaces, name).await?.is_none() {
        let namespace = Kind::NAMESPACE.object("", name, json!({}));
        cluster.create(&namespaces, &namespace, Mode::Write).await?;
    }
    let stored = repository.store(&before, &after).await?;
    repository.see_through(stored, &args.action.waiting).await
}
