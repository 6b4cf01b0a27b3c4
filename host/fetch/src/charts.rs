//! Finds a chart in a repository's index.

use std::collections::HashMap;

use belay_manifest::{MAX_INPUT_BYTES, Reader, decode, items};
use reqwest::Url;
use serde_json::Value;

use crate::ErrorKind::NotFound;
use crate::Failure;
use crate::versions;
use crate::web::{self, Web};

pub const INDEX: &str = "index.yaml";

pub struct Listed {
    pub version: String,
    pub url: Url,
    /// `sha256:...`, if the index gives one.
    pub digest: Option<String>,
}

/// The versions of each chart, with only what it takes to download one.
pub struct Index(HashMap<String, Vec<Value>>);

impl Index {
    pub async fn download(web: &Web, repository: &Url) -> Result<Self, Failure> {
        let text = web
            .get(&web::below(repository, INDEX), MAX_INPUT_BYTES)
            .await;
        let text = text.map_err(|problem| {
            problem.reworded(|it| format!("cannot get the repository's {INDEX}: {it}"))
        })?;
        // A large repository's index takes seconds to read.
        crate::pinned::off_thread(move || Self::read(&text)).await
    }

    pub fn read(text: &[u8]) -> Result<Self, Failure> {
        let documents = decode(INDEX, text).and_then(|text| Reader::new(true).values(INDEX, &text));
        let documents = documents.map_err(|error| error.to_string())?;
        let charts = documents
            .first()
            .and_then(|index| index["entries"].as_object())
            .ok_or_else(|| format!("its {INDEX} is not the index of a chart repository"))?;
        let brief = |entry: &Value| {
            Value::from_iter(["version", "urls", "digest"].map(|key| (key, entry[key].clone())))
        };
        let charts = charts.iter().map(|(name, entries)| {
            let offered = items(entries).iter().filter(|it| it["removed"] != true);
            (name.clone(), offered.map(brief).collect())
        });
        Ok(Self(charts.collect()))
    }
}

pub fn choose(index: &Index, repository: &Url, name: &str, range: &str) -> Result<Listed, Failure> {
    let entries = index
        .0
        .get(name)
        .ok_or_else(|| NotFound.because("the repository has no such chart"))?;
    let offered: Vec<_> = (entries.iter())
        .filter_map(|it| it["version"].as_str())
        .collect();
    let version = versions::choose(range, &offered).map_err(|it| NotFound.because(it))?;
    let entry = entries.iter().find(|entry| entry["version"] == version);
    let entry = entry.unwrap_or(&Value::Null);
    let link = entry["urls"][0]
        .as_str()
        .ok_or_else(|| format!("the index has no URL for version {version}"))?;
    let digest = entry["digest"].as_str().filter(|digest| !digest.is_empty());
    let url = follow(repository, link, digest.is_some())
        .map_err(|problem| format!("the index has {problem} for version {version}"))?;
    Ok(Listed {
        version: version.into(),
        url,
        digest: digest.map(|hex| format!("sha256:{}", hex.trim_start_matches("sha256:"))),
    })
}

/// The URL that an index's `link` stands for. An error completes "the index has".
pub fn chart_link(repository: &str, link: &str, has_digest: bool) -> Result<String, Failure> {
    follow(&web::parse(repository)?, link, has_digest).map(Into::into)
}

/// The URL of a file in a repository.
pub fn below_repository(repository: &str, name: &str) -> Result<String, Failure> {
    Ok(web::below(&web::parse(repository)?, name).into())
}

fn follow(repository: &Url, link: &str, has_digest: bool) -> Result<Url, Failure> {
    let url = web::below(repository, "").join(link);
    let mut url = url.map_err(|error| format!("a bad URL ({error})"))?;
    // Some servers take their token in the query.
    if url.query().is_none() && Url::parse(link).is_err() && url.origin() == repository.origin() {
        url.set_query(repository.query());
    }
    if repository.scheme() == "https" && url.scheme() == "http" && !has_digest {
        return Err("a plain HTTP URL and no digest".into());
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = "entries:
      db:
        - {version: 4.0.0, urls: [db-4.tgz], removed: true}
        - {version: 3.0.0, urls: ['http://files.test/db.tgz']}
        - {version: 2.0.0, urls: ['https://files.test/db.tgz'], digest: ab}
        - {version: 1.0.0, urls: [../packed/db-1.tgz]}
        - {version: 0.1.0}";

    fn found(index: &str, name: &str, range: &str) -> String {
        let repository = Url::parse("https://charts.test/a/b?token=t").unwrap();
        Index::read(index.as_bytes())
            .and_then(|index| choose(&index, &repository, name, range))
            .map_or_else(|problem| problem.message, |listed| listed.url.into())
    }

    #[test]
    fn follows_the_index_or_says_what_it_lacks() {
        for (name, range, want) in [
            ("db", "1.x", "https://charts.test/a/packed/db-1.tgz?token=t"),
            ("db", "^2", "https://files.test/db.tgz"),
            ("db", "*", "plain HTTP URL and no digest for version 3.0.0"),
            ("db", "0.1.0", "no URL for version 0.1.0"),
            ("web", "*", "no such chart"),
        ] {
            let got = found(SAMPLE, name, range);
            assert!(got.ends_with(want), "{name} {range}: {got}");
        }
        assert!(found("<html></html>", "db", "*").contains("not the index"));
    }
}
