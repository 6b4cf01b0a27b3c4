//! Checks values against a chart's schema, which may refer to the chart's files and to URLs.

mod formats;

use belay_go::path;
use belay_gotemplate::Patterns;
use belay_gotemplate::codec::{json, yaml_read};
use belay_gotemplate::value::Map;
use belay_jsonschema::{Dialect, Environment, Problem, REQUIRED};
use belay_sdk::Failure;
use belay_sdk::template::{Host, Remote};
use serde_json::Value;

use crate::chart::File;

const ROOT: &str = "values.schema.json";
const MAX_PROBLEMS: usize = 30;

/// `prefix` is the path of `values`, with a dot before each key.
pub fn validate(
    file: &File,
    values: &Map,
    prefix: &str,
    files: &[File],
    host: &mut dyn Host,
) -> Result<(), Failure> {
    let schema = json::read_plain(&file.data).map_err(|error| error.in_file(&file.origin))?;
    let mut chart = ChartEnvironment {
        files,
        host,
        root: &schema,
        patterns: Patterns::default(),
    };
    let values = json::to_plain(&values.clone().into());
    let findings =
        belay_jsonschema::validate(&schema, ROOT, Dialect::Draft2020, &values, &mut chart)
            .map_err(|it| Failure::new(format!("cannot use `{}`: {it}", file.origin)))?;
    if findings.problems.is_empty() {
        return Ok(());
    }
    let mut message = format!("the values do not fit `{}`:", file.origin);
    for problem in findings.problems.iter().take(MAX_PROBLEMS) {
        message += &format!("\n  {}", describe(problem, prefix));
    }
    if let more @ 1.. = findings.problems.len().saturating_sub(MAX_PROBLEMS) {
        message += &format!("\n  and {more} more");
    }
    Err(Failure::new(message))
}

fn describe(Problem { path, rule, causes }: &Problem, prefix: &str) -> String {
    let path = format!("{prefix}.{path}");
    let path = Some(path.trim_matches('.'))
        .filter(|it| !it.is_empty())
        .unwrap_or("(top level)");
    let causes = Vec::from_iter(causes.iter().map(|it| describe(it, prefix))).join("; ");
    match (rule.as_str(), causes.as_str()) {
        (REQUIRED, _) => format!("`{path}` {rule}"),
        (_, "") => format!("{path}: {rule}"),
        _ => format!("{path}: {rule} ({causes})"),
    }
}

struct ChartEnvironment<'a> {
    root: &'a Value,
    files: &'a [File],
    host: &'a mut dyn Host,
    patterns: Patterns,
}

impl Environment for ChartEnvironment<'_> {
    fn is_match(&mut self, pattern: &str, text: &str) -> Result<bool, String> {
        Ok(self
            .patterns
            .get(pattern.as_bytes())?
            .is_match(text.as_bytes()))
    }

    fn has_format(&self, format: &str, text: &str) -> bool {
        formats::fits(format, text)
    }

    fn resolve(&self, base: &str, address: &str) -> (String, bool) {
        let whole = resolve(base, address);
        let is_local = self.files.iter().any(|file| file.name == whole);
        (whole, is_local)
    }

    fn load(&mut self, address: &str) -> Result<Value, String> {
        self.read(address).map_err(|problem| {
            format!(
                "{problem}; to go without the check, pass --option helm.skip-schema-validation=true"
            )
        })
    }
}

impl ChartEnvironment<'_> {
    fn read(&mut self, address: &str) -> Result<Value, String> {
        let file = self.files.iter().find(|file| file.name == address);
        let bytes = match (file, address.split_once("://")) {
            _ if address == ROOT => return Ok(self.root.clone()),
            (Some(file), _) => file.readable().map_err(|it| it.message)?.to_vec(),
            (_, Some(("http" | "https", _))) => self.download(address)?,
            _ => return Err("that is neither a file of the chart nor an HTTP URL".into()),
        };
        let schema = match address.ends_with(".yaml") || address.ends_with(".yml") {
            true => yaml_read::first_document(&bytes).map(|it| json::to_plain(&it)),
            false => json::read_plain(&bytes),
        };
        schema.map_err(|it| format!("at line {}: {}", it.line, it.message))
    }

    fn download(&mut self, url: &str) -> Result<Vec<u8>, String> {
        let remote = Remote {
            kind: "http".into(),
            url: url.into(),
            name: None,
            version: None,
            digest: None,
            extra: "{}".into(),
        };
        let fetched = self.host.fetch(&remote).map_err(|it| it.message)?;
        self.host.read(&fetched.path).map_err(|it| it.message)
    }
}

/// `address` as seen from `base`, which is a path in the chart or a URL.
fn resolve(base: &str, address: &str) -> String {
    let scheme = base.find("://").map(|at| at + "://".len());
    let path_start = scheme.map_or(0, |at| {
        base[at..].find('/').map_or(base.len(), |it| at + it)
    });
    let (server, file) = base.split_at(path_start);
    match address {
        _ if address.contains("://") => address.into(),
        _ if address.starts_with('/') => [server, address].concat(),
        _ => {
            let directory = &file[..file.rfind('/').map_or(0, |at| at + 1)];
            [server, &path::clean(&[directory, address].concat())].concat()
        }
    }
}
