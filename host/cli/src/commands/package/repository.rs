//! `belay package repository`.

use anyhow::{Result, ensure};
use belay_cluster::Mode;
use belay_manifest::{Object, drop_nulls};
use belay_operator::Kind;
use belay_operator::packaging::REPOSITORY;
use belay_report::Table;
use serde_json::{Value, json};

use super::resource::{self, Resource, description, details, print_manifests};
use crate::args::{PackageRepositories, RepositorySource};
use crate::{Session, show};

pub async fn run(command: PackageRepositories, session: &Session) -> Result<()> {
    match command {
        PackageRepositories::List(place) => {
            let all = resource::list(REPOSITORY, &place, session).await?;
            show::data(session.json, json!({"repositories": all}), || {
                let mut table = Table::new(["NAMESPACE", "NAME", "SOURCE", "STATUS"]);
                all.iter().for_each(|it| {
                    table.row([it.namespace(), it.name(), &source(it), description(it)])
                });
                table.text()
            })
        }
        PackageRepositories::Get(args) => {
            let it = Resource::new(REPOSITORY, &args.name, session)
                .await?
                .get()
                .await?;
            let text = details(&[
                ("Name", &it.name().into()),
                ("Namespace", &it.namespace().into()),
                ("Source", &source(&it).into()),
                ("Revision", it.at(&["status", "fetch", "stdout"])),
                ("Status", &description(&it).into()),
                ("Error", it.at(&["status", "usefulErrorMessage"])),
                (
                    "Last reconciliation",
                    it.at(&["status", "deploy", "stdout"]),
                ),
            ]);
            show::data(session.json, it.0, || text)
        }
        PackageRepositories::Add(args) => add(args, false, session).await,
        PackageRepositories::Update(args) => add(args, true, session).await,
        PackageRepositories::Kick(args) => {
            Resource::new(REPOSITORY, &args.repository.name, session)
                .await?
                .kick(&args.patience)
                .await
        }
        PackageRepositories::Delete(args) => {
            let repository = Resource::new(REPOSITORY, &args.repository.name, session).await?;
            let live = repository.get().await?;
            repository.confirm(&format!(
                "This deletes the repository {} and its packages.",
                live.name()
            ))?;
            repository.report_deleted(repository.delete(&live, &args.patience).await?)
        }
    }
}

fn source(repository: &Object) -> String {
    let mut sources = repository.0["spec"]["fetch"]
        .as_object()
        .into_iter()
        .flatten();
    let shown = |(kind, it): (&String, &Value)| {
        let address = it["url"]
            .as_str()
            .or(it["image"].as_str())
            .unwrap_or_default();
        format!("({kind}) {}", belay_fetch::shown_url(address))
    };
    sources.next().map(shown).unwrap_or_default()
}

async fn add(args: RepositorySource, must_exist: bool, session: &Session) -> Result<()> {
    let repository = Resource::new(REPOSITORY, &args.action.repository.name, session).await?;
    let is_fixed = args
        .url
        .rsplit('/')
        .next()
        .is_some_and(|last| last.contains([':', '@']));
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
        return print_manifests(&[&after], session);
    }
    let (cluster, namespaces) = (repository.cluster, Kind::NAMESPACE.scope(""));
    if args.create_namespace
        && cluster
            .get(&namespaces, repository.namespace)
            .await?
            .is_none()
    {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": repository.namespace}});
        cluster
            .create(&namespaces, &Object(namespace), Mode::Write)
            .await?;
    }
    repository
        .see_through(
            repository.store(&before, &after).await?,
            &args.action.patience,
        )
        .await
}
