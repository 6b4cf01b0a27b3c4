//! `plugin list` and `plugin inspect`.

use anyhow::Result;
use belay_report::Table;
use belay_sandbox::{Description, Entry, Receipt};
use serde_json::{Value, json};

use crate::Session;
use crate::show;

/// A broken plugin does not hide the others, but fails the command.
pub fn list(session: &Session) -> Result<()> {
    let plugins = session.plugins()?;
    let (mut table, mut listed, mut broken) = (
        Table::new(["NAME", "KIND", "VERSION", "DIGEST", "SOURCE"]),
        Vec::new(),
        Vec::new(),
    );
    for (entry, description) in plugins.all() {
        match description.and_then(|description| Ok((description, entry.receipt()?))) {
            Ok((description, receipt)) => {
                let source = (receipt.as_ref())
                    .map_or_else(|| entry.origin().to_string(), |it| it.reference.clone());
                let missing = if description.digest.is_none() {
                    " (missing from this build)"
                } else {
                    ""
                };
                table.row([
                    entry.name(),
                    &kinds(&description).join(", "),
                    description.version(),
                    &format!("{:.19}", description.digest.as_deref().unwrap_or("none")),
                    &format!("{source}{missing}"),
                ]);
                listed.push(as_json(entry, &description, receipt.as_ref()));
            }
            Err(error) => broken.push(error),
        }
    }
    show::data(session.json, json!({"plugins": listed}), || table.text())?;
    let last = broken.pop();
    broken
        .iter()
        .for_each(|error| session.events.warn(error.to_string()));
    last.map_or(Ok(()), |error| Err(error.into()))
}

pub fn inspect(name: &str, session: &Session) -> Result<()> {
    let plugins = session.plugins()?;
    let (entry, description) = plugins.get(name)?;
    let receipt = entry.receipt()?;
    if session.json {
        return show::print_json(&as_json(entry, &description, receipt.as_ref()));
    }
    let mut table = Table::without_header();
    table.row(["name:", entry.name()]);
    table.row(["kind:", &kinds(&description).join(", ")]);
    table.row(["version:", description.version()]);
    table.row(["source:", &entry.origin().to_string()]);
    table.row([
        "digest:",
        description
            .digest
            .as_deref()
            .unwrap_or("none: it is missing from this build"),
    ]);
    if let Some(Receipt { reference, key, .. }) = &receipt {
        table.row(["reference:", reference]);
        table.row([
            "key:",
            key.as_deref().unwrap_or("none: no signature was checked"),
        ]);
    }
    for (label, items) in [
        ("judges:", judged(&description)),
        ("markers:", markers(&description)),
    ] {
        items
            .iter()
            .enumerate()
            .for_each(|(index, item)| table.row([if index == 0 { label } else { "" }, item]));
    }
    show::print(&table.text())
}

fn kinds(description: &Description) -> Vec<&'static str> {
    [
        description.rule.as_ref().map(|_| "wait-rule"),
        description.templater.as_ref().map(|_| "templater"),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn judged(description: &Description) -> Vec<String> {
    description
        .rule
        .iter()
        .flat_map(|rule| &rule.kinds)
        .map(ToString::to_string)
        .collect()
}

fn markers(description: &Description) -> Vec<String> {
    description
        .templater
        .iter()
        .flat_map(|templater| templater.markers.clone())
        .collect()
}

fn as_json(entry: &Entry, description: &Description, receipt: Option<&Receipt>) -> Value {
    json!({
        "name": entry.name(),
        "kinds": kinds(description),
        "version": description.version(),
        "source": entry.origin().to_string(),
        "digest": description.digest,
        "reference": receipt.map(|receipt| &receipt.reference),
        "key": receipt.and_then(|receipt| receipt.key.as_ref()),
        "judges": judged(description),
        "markers": markers(description),
    })
}
