//! Changes a chart as Flux does when it packs one: its default values, and its version's build metadata.
//!
//! Charts put their version into pod labels, so pods restart unless it comes out the same.

use std::collections::BTreeMap;
use std::io::{self, Read};

use belay_sdk::template::{EntryKind, ErrorKind, FileChange, Host, Input, RenderResponse};
use belay_sdk::{Failure, Value, json, log};
use flate2::{Compression, bufread::MultiGzDecoder, write::GzEncoder};

use super::one_line;
use crate::value::{Loose, SOURCE_VERSIONS, join, live, map_in, overlay};

const MAX_CHART_BYTES: u64 = 100 << 20;
const GENERATION: &str = "generation";

/// By their paths in the chart.
type Files = BTreeMap<String, Vec<u8>>;

pub fn run(
    input: &Input,
    settings: &Value,
    extra: &Value,
    host: &mut dyn Host,
) -> Result<RenderResponse, Failure> {
    let in_source = settings["path"].as_str();
    let chart = join(&input.path, in_source.unwrap_or_default());
    let damaged = |error: io::Error| {
        Failure::new(format!("cannot unpack the chart `{}`: {error}", input.name))
    };
    let mut packed = match host.kind_of(&chart)? {
        EntryKind::File => Some(unpack(&host.read(&chart)?).map_err(damaged)?),
        EntryKind::Directory => None,
    };
    let metadata = build_metadata(settings, extra, host)?;
    let mut read = |directory: &str, name: &str| match &packed {
        Some(files) if join(directory, "") == chart => Ok(files.get(name).cloned()),
        _ => match host.read(&join(directory, name)) {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            read => read.map(Some),
        },
    };
    let (mut changed, mut values) = (Files::new(), None);
    for name in settings["valuesFiles"].items().iter().map(Loose::text) {
        match read(&input.path, name)? {
            Some(bytes) => overlay(values.get_or_insert(json!({})), &map_in(name, &bytes)?),
            None if settings["ignoresMissing"] == true => {}
            None => {
                return Err(Failure::new(format!(
                    "`{name}`, which `valuesFiles` names, does not exist"
                )));
            }
        }
    }
    changed.extend(values.map(|it| ("values.yaml".into(), one_line(&it).into())));
    if let Some(bytes) = read(&chart, "Chart.yaml")?.filter(|_| !metadata.is_empty()) {
        let mut about = map_in("Chart.yaml", &bytes)?;
        about["version"] = with_metadata(&about["version"], &metadata).into();
        changed.insert("Chart.yaml".into(), one_line(&about).into());
    }
    let changed = match &mut packed {
        Some(files) => {
            files.append(&mut changed);
            vec![(chart, pack(files).map_err(damaged)?)]
        }
        None => changed
            .into_iter()
            .map(|it| (join(&chart, &it.0), it.1))
            .collect(),
    };
    let change = |(path, data)| FileChange {
        path,
        data: Some(data),
    };
    Ok(RenderResponse::tree(
        changed.into_iter().map(change).collect(),
    ))
}

fn build_metadata(settings: &Value, extra: &Value, host: &mut dyn Host) -> Result<String, Failure> {
    let (mut parts, is_deploying) = (Vec::new(), extra["deploying"] == true);
    if settings["addsRevision"] == true {
        let revision = settings["revision"].text_or(extra["revisions"][0].text());
        let digits = revision.rsplit(':').next().and_then(|it| it.get(..12));
        match digits.filter(|it| it.bytes().all(|it| it.is_ascii_hexdigit())) {
            Some(digits) => parts.push(digits.to_owned()),
            None if is_deploying => log::warn(
                "the chart comes from a directory, so its version lacks the commit that Flux adds; pods that carry the version will restart",
            ),
            None => {}
        }
    }
    if !settings["valuesFiles"].items().is_empty() {
        // It is remembered, since the HelmChart goes when Flux does.
        let mut generation = host.recall(GENERATION)?;
        if generation.is_none() && is_deploying {
            let [namespace, name] = [0, 1].map(|it| settings["helmChart"][it].text());
            let chart = live(host, &SOURCE_VERSIONS, ["HelmChart", namespace, name])?;
            let number = chart.and_then(|it| it["metadata"]["generation"].as_u64());
            generation =
                Some(host.remember(GENERATION, &format!("{GENERATION}={}", number.unwrap_or(1)))?);
        }
        let number = generation.as_deref().and_then(|it| it.split_once('='));
        parts.push(number.map_or("1", |it| it.1).into());
    }
    Ok(parts.join("."))
}

/// Flux writes the version anew, with three numbers and no `v`.
fn with_metadata(version: &Value, metadata: &str) -> String {
    let version = version
        .as_str()
        .map_or_else(|| version.to_string(), Into::into);
    let version = version
        .trim_start_matches('v')
        .split('+')
        .next()
        .unwrap_or_default();
    let (numbers, prerelease) = version.split_at(version.find('-').unwrap_or(version.len()));
    let zeros = ".0".repeat(2_usize.saturating_sub(numbers.matches('.').count()));
    format!("{numbers}{zeros}{prerelease}+{metadata}")
}

fn unpack(packed: &[u8]) -> io::Result<Files> {
    let mut archive = tar::Archive::new(MultiGzDecoder::new(packed).take(MAX_CHART_BYTES));
    let mut files = Files::new();
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        if let Some((_, name)) = path
            .split_once('/')
            .filter(|_| entry.header().entry_type().is_file())
        {
            entry.read_to_end(files.entry(name.into()).or_default())?;
        }
    }
    match archive.into_inner().limit() {
        0 => Err(io::Error::other(format!(
            "it has more than {} MiB",
            MAX_CHART_BYTES >> 20
        ))),
        _ => Ok(files),
    }
}

fn pack(files: &Files) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
    for (name, data) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(data.len() as u64);
        archive.append_data(&mut header, format!("chart/{name}"), data.as_slice())?;
    }
    archive.into_inner()?.finish()
}
