//! Finds a chart in a repository's index.

mod index;

use reqwest::Url;

pub use index::{Index, Listed, read_index, text_of};

use crate::ErrorKind::{NotFound, Policy};
use crate::{Failure, versions, web};

pub const INDEX: &str = "index.yaml";

pub fn choose<'a>(index: &'a Index, name: &str, range: &str) -> Result<&'a Listed, Failure> {
    let entries = index.get(name);
    let entries = entries.ok_or_else(|| NotFound.because("the repository has no such chart"))?;
    let offered = Vec::from_iter(entries.iter().map(|it| it.version.as_str()));
    let version = versions::choose(range, &offered).map_err(|it| NotFound.because(it))?;
    let mut fitting = entries.iter().filter(|it| it.version == version);
    (fitting.find(|it| !it.link.is_empty()))
        .ok_or_else(|| format!("the index has no URL for version {version}").into())
}

/// The URL that an index's `link` stands for. An error completes "the index has".
pub fn chart_link(repository: &str, link: &str, has_digest: bool) -> Result<String, Failure> {
    follow(&web::parse(repository)?, link, has_digest).map(Into::into)
}

/// The URL of a file in a repository.
pub fn below_repository(repository: &str, name: &str) -> Result<String, Failure> {
    Ok(web::below(&web::parse(repository)?, name).into())
}

pub fn follow(repository: &Url, link: &str, has_digest: bool) -> Result<Url, Failure> {
    let url = web::below(repository, "").join(link);
    let mut url = url.map_err(|error| format!("a bad URL ({error})"))?;
    // Some servers take their token in the query.
    if url.query().is_none() && Url::parse(link).is_err() && url.origin() == repository.origin() {
        url.set_query(repository.query());
    }
    if repository.scheme() == "https" && url.scheme() == "http" && !has_digest {
        return Err(Policy.because("a plain HTTP URL and no digest"));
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
        let link = read_index(index.as_bytes(), &[]).and_then(|index| {
            let listed = choose(&index, name, range)?;
            follow(&repository, &listed.link, !listed.digest.is_empty())
        });
        link.map_or_else(|problem| problem.message, Into::into)
    }

    #[test]
    fn follows_the_index_or_says_what_it_lacks() {
        for (name, range, want) in [
            ("db", "1.x", "https://charts.test/a/packed/db-1.tgz?token=t"),
            ("db", "^2", "https://files.test/db.tgz"),
            ("db", "*", "plain HTTP URL and no digest"),
            ("db", "0.1.0", "no URL for version 0.1.0"),
            ("web", "*", "no such chart"),
        ] {
            let got = found(SAMPLE, name, range);
            assert!(got.ends_with(want), "{name} {range}: {got}");
        }
        assert!(found("<html></html>", "db", "*").contains("not the index"));
    }
}
