//! `plugin new`, `plugin build` and `plugin test`.

use std::path::Path;

use anyhow::{Result, ensure};
use belay_author::{Built, Kind, Language, Outcome};
use belay_manifest::{Object, count, printable};
use serde_json::{Value, json};

use crate::Session;
use crate::args::{PluginKind, PluginLanguage};

pub fn new(
    name: &str,
    kind: PluginKind,
    language: PluginLanguage,
    session: &Session,
) -> Result<()> {
    let kind = match kind {
        PluginKind::WaitRule => Kind::WaitRule,
        PluginKind::Templater => Kind::Templater,
        PluginKind::Reader => Kind::Reader,
    };
    let language = match language {
        PluginLanguage::Rust => Language::Rust,
        PluginLanguage::Python => Language::Python,
    };
    let files = belay_author::scaffold(name, kind, language)?;
    session.show(json!({"name": name, "files": files}), || {
        let lines = files.iter().map(|file| format!("{}\n", file.display()));
        lines.collect()
    })?;
    (session.events).note(format!("next: cd {name} && belay plugin test"));
    Ok(())
}

pub fn build(out: &Path, session: &Session) -> Result<()> {
    let Built { name, path, digest } = belay_author::build(out, session.json)?;
    let path = path.to_string_lossy();
    let result = json!({"name": name, "path": path, "digest": digest});
    session.show(result, || format!("{}\n", printable(&path)))
}

pub async fn test(session: &Session) -> Result<()> {
    let built = belay_author::build(Path::new("."), session.json)?;
    let outcomes = belay_author::test(&built).await?;
    let failed = outcomes.iter().filter(|outcome| !outcome.passed).count();
    let passed = outcomes.len() - failed;
    let cases: Vec<_> = outcomes.iter().map(as_json).collect();
    let result = json!({"name": built.name, "passed": passed, "failed": failed, "cases": cases});
    session.show(result, || {
        let cases: String = outcomes.iter().map(as_text).collect();
        format!("{cases}{passed} passed, {failed} failed\n")
    })?;
    ensure!(failed == 0, "{} failed", count(failed, "case"));
    Ok(())
}

fn as_json(outcome: &Outcome) -> Value {
    json!({
        "place": outcome.place,
        "name": outcome.name,
        "passed": outcome.passed,
        "expected": outcome.expected,
        "actual": outcome.actual,
        "log": outcome.log,
    })
}

fn as_text(outcome: &Outcome) -> String {
    let name = outcome.name.as_deref().unwrap_or_default();
    let title = format!("{} {name}", outcome.place);
    let title = printable(title.trim_end());
    if outcome.passed {
        return format!("ok      {title}\n");
    }
    let states = [&outcome.expected, &outcome.actual].map(|state| Object(state.clone()));
    let diff = belay_report::diff::lines(&states, Some(5));
    let diff = diff.iter().map(|line| belay_report::diff::coloured(line));
    let log = outcome.log.iter().flat_map(|message| message.lines());
    let details = diff.chain(log.map(|line| format!("log: {}", printable(line))));
    let details: String = details.map(|line| format!("        {line}\n")).collect();
    format!("FAILED  {title} (- expected, + actual)\n{details}")
}
