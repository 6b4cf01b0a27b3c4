//! `belay package available`.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use belay_manifest::{Object, to_yaml};
use belay_operator::Kind;
use belay_operator::packaging::{Available, METADATA, PACKAGE, name_of, version_of};
use belay_report::Table;
use serde_json::{Value, json};

use super::resource::details;
use crate::Session;
use crate::args::{AvailablePackages, GlobalPackages};

/// What `namespace` sees, as far as the user may.
pub async fn look(
    kind: Kind,
    package: Option<&str>,
    namespace: &str,
    global: &GlobalPackages,
    session: &Session,
) -> Result<Vec<Object>> {
    let cluster = session.cluster().await?;
    let (namespaces, global) = (Kind::NAMESPACE.scope(""), &global.global_namespace);
    let object = match namespace {
        "" => None,
        name => cluster.get(&namespaces, name).await.ok().flatten(),
    };
    let mut available = Available::new(cluster, namespace, object.as_ref(), global);
    match available.list(kind, package).await {
        Err(refusal) if refusal.has_code(403) && available.namespaces.len() > 1 => {
            available.namespaces.truncate(1);
            let own = available.list(kind, package).await?;
            session
                .events
                .warn(format!("global packages are left out: {refusal}"));
            Ok(own)
        }
        all => Ok(all?),
    }
}

pub async fn run(command: AvailablePackages, session: &Session) -> Result<()> {
    match command {
        AvailablePackages::List {
            package,
            summary,
            place,
            global,
        } => {
            let namespace = session.namespace_unless(place.all_namespaces).await?;
            let packages = look(PACKAGE, package.as_deref(), namespace, &global, session).await?;
            if package.is_some() || !summary {
                return session.show(json!({"packages": packages}), || versions(&packages));
            }
            let metadata = look(METADATA, None, namespace, &global, session).await?;
            summarize(&packages, &metadata, session)
        }
        AvailablePackages::Get {
            package,
            values_schema,
            default_values_file_output,
            global,
        } => {
            let (name, version) = package.split_once('/').unzip();
            let name = name.unwrap_or(&package);
            let namespace = session.namespace().await?;
            let mut packages = look(PACKAGE, Some(name), namespace, &global, session).await?;
            let all = Vec::from_iter(packages.iter().map(version_of)).join(", ");
            ensure!(
                !all.is_empty(),
                "there is no package {name} for namespace {namespace}"
            );
            packages.retain(|it| version.is_none_or(|version| version == version_of(it)));
            let chosen = packages
                .first()
                .with_context(|| format!("there is no {package}; the versions are {all}"))?;
            let schema = chosen.at(&["spec", "valuesSchema", "openAPIv3"]);
            let needs_schema = values_schema || default_values_file_output.is_some();
            ensure!(
                schema.is_object() || !needs_schema,
                "version {} has no valuesSchema",
                version_of(chosen)
            );
            if let Some(path) = default_values_file_output {
                let written =
                    std::fs::write(&path, to_yaml(&defaults(schema).unwrap_or(json!({}))));
                written.with_context(|| format!("cannot write `{}`", path.display()))?;
            }
            if values_schema {
                let mut table = Table::new(["KEY", "TYPE", "DEFAULT", "DESCRIPTION"]);
                add_keys(&mut table, "", schema);
                return session.show(schema.clone(), || table.text());
            }
            let found = look(METADATA, Some(name), namespace, &global, session);
            let metadata = found.await?.pop();
            let text = describe(metadata.as_ref().unwrap_or(&Object::default()), chosen, all);
            session.show(json!({"metadata": metadata, "packages": packages}), || text)
        }
    }
}

fn versions(packages: &[Object]) -> String {
    let mut table = Table::new(["NAMESPACE", "NAME", "VERSION", "RELEASED"]);
    for it in packages {
        let released = it.text(&["spec", "releasedAt"]);
        table.row([it.namespace(), name_of(it), version_of(it), released]);
    }
    table.text()
}

fn summarize(packages: &[Object], metadata: &[Object], session: &Session) -> Result<()> {
    let metadata: HashMap<_, _> = metadata.iter().map(|it| (it.name(), it)).collect();
    let mut table = Table::new(["NAME", "HIGHEST", "DISPLAY NAME", "DESCRIPTION"]);
    let mut summaries = Vec::new();
    for versions in packages.chunk_by(|a, b| name_of(a) == name_of(b)) {
        let (name, highest) = (name_of(&versions[0]), version_of(&versions[0]));
        let said = |field| metadata.get(name).map(|it| it.text(&["spec", field]));
        let [title, about] =
            ["displayName", "shortDescription"].map(|field| said(field).unwrap_or_default());
        table.row([name, highest, title, about]);
        let versions = Vec::from_iter(versions.iter().map(version_of));
        summaries.push(json!({"name": name, "displayName": title, "shortDescription": about, "versions": versions}));
    }
    session.show(json!({"packages": summaries}), || table.text())
}

fn describe(metadata: &Object, package: &Object, versions: String) -> String {
    let (about, spec) = (&metadata.0["spec"], &package.0["spec"]);
    details(&[
        ("Name", &spec["refName"]),
        ("Display name", &about["displayName"]),
        ("Summary", &about["shortDescription"]),
        ("Description", &about["longDescription"]),
        ("Provider", &about["providerName"]),
        ("Maintainers", &about["maintainers"]),
        ("Categories", &about["categories"]),
        ("Support", &about["supportDescription"]),
        ("Versions", &versions.into()),
        ("Version", &spec["version"]),
        ("Released", &spec["releasedAt"]),
        ("Licenses", &spec["licenses"]),
        (
            "Kubernetes",
            &spec["kubernetesVersionSelection"]["constraints"],
        ),
        ("Capacity", &spec["capacityRequirementsDescription"]),
        ("Release notes", &spec["releaseNotes"]),
    ])
}

fn add_keys(table: &mut Table<4>, prefix: &str, schema: &Value) {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let key = format!("{prefix}{key}");
        if property["properties"].is_object() {
            add_keys(table, &format!("{key}."), property);
        } else {
            let [kind, about] =
                ["type", "description"].map(|it| property[it].as_str().unwrap_or_default());
            let default = property.get("default").map(Value::to_string);
            table.row([&key, kind, &default.unwrap_or_default(), about]);
        }
    }
}

fn defaults(schema: &Value) -> Option<Value> {
    schema.get("default").cloned().or_else(|| {
        let properties = schema["properties"].as_object()?.iter();
        let inner = properties.filter_map(|(key, it)| Some((key.clone(), defaults(it)?)));
        Some(Value::from_iter(inner)).filter(|it| *it != json!({}))
    })
}
