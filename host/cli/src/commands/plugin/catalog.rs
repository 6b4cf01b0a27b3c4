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
    let mut table = Table::new(["NAME", "KIND", "VERSION", "DIGEST", "SOURCE"]);
    let (mut listed, mut broken) = (Vec::new(), Vec::new());
    for (entry, description) in plugins.all() {
        match description.and_then(|description| Ok((description, entry.receipt()?))) {
            Ok((description, receipt)) => {
                let source = (receipt.as_ref())
                    .map_or_else(|| entry.origin().to_string(), |it| it.reference.clone());
                let missing = match description.digest {
                    Some(_) => "",
                    None => " (missing from this build)",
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
    session.show(json!({"plugins": listed}), || table.text())?;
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
    let digest = description.digest.as_deref();
    let none = "none: it is missing from this build";
    table.row(["digest:", digest.unwrap_or(none)]);
    if let Some(Receipt { reference, key, .. }) = &receipt {
        table.row(["reference:", reference]);
        let key = key.as_deref().unwrap_or("none: no signature was checked");
        table.row(["key:", key]);
    }
    let (judged, markers) = (judged(&description), markers(&description));
    for (mut label, items) in [("judges:", judged), ("markers:", markers)] {
        for item in items {
            table.row([std::mem::take(&mut label), &item]);
        }
    }
    show::print(&table.text())
}

fn kinds(description: &Description) -> Vec<&'static str> {
    let rule = description.rule.iter().map(|_| "wait-rule");
    let templater = description.templater.iter().map(|_| "templater");
    let reader = description.reader.iter().map(|_| "reader");
    Vec::from_iter(rule.chain(templater).chain(reader))
}

fn judged(description: &Description) -> Vec<String> {
    let kinds = description.rule.iter().flat_map(|rule| &rule.kinds);
    kinds.map(ToString::to_string).collect()
}

fn markers(description: &Description) -> Vec<String> {
    let of_templater = description.templater.iter().flat_map(|it| &it.markers);
    let of_reader = description.reader.iter().flat_map(|it| &it.markers);
    of_templater.chain(of_reader).cloned().collect()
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
