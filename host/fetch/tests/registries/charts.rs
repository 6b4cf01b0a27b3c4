//! What a sync of a chart costs, and indexes as servers really have them.

use std::io::Write;

use belay_fetch::oci::Digest;
use belay_fetch::{Credentials, ErrorKind, Freshness, Remote};
use flate2::{Compression, write::GzEncoder};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_sync_that_finds_nothing_new_pulls_no_manifest() {
    let (registry, cache) = (StandIn::start(|request, _| serve_chart(request)), cache());
    let location = chart(&format!("oci://{}", registry.host), "1.0.0");
    for want in [&["HEAD", "GET", "GET"][..], &["HEAD"]] {
        sync(fetcher(Credentials::default(), &cache), &location)
            .await
            .unwrap();
        let requests = registry.take();
        assert_eq!(
            Vec::from_iter(requests.iter().flat_map(|it| it.split(' ').next())),
            want
        );
    }
}

#[tokio::test]
async fn a_registry_that_refuses_head_is_asked_with_get() {
    let registry = StandIn::start(|request, _| match request.method.as_str() {
        "HEAD" => bare(405, ""),
        _ => serve_chart(request),
    });
    let location = chart(&format!("oci://{}", registry.host), "1.0.0");
    assert_eq!(
        sync(anonymous(), &location).await.unwrap(),
        "version: 1.0.0"
    );
}

#[tokio::test]
async fn a_version_is_found_with_or_without_its_v() {
    let registry = StandIn::start(|request, _| match request.target.rsplit('/').next() {
        Some("1.0.0" | "v2.0.0") => bare(404, ""),
        _ => serve_chart(request),
    });
    for version in ["1.0.0", "v2.0.0"] {
        let location = chart(&format!("oci://{}", registry.host), version);
        sync(anonymous(), &location).await.unwrap();
    }
}

fn repository(index: impl Into<Vec<u8>>) -> StandIn {
    let index = index.into();
    StandIn::start(move |request, _| match request.target.as_str() {
        "/index.yaml" => ok(index.clone()),
        _ => ok(packed_chart("1.0.0")),
    })
}

fn index(digest: &str) -> String {
    format!("entries:\n  db:\n  - {{version: 1.0.0, urls: [db.tgz], digest: '{digest}'}}\n")
}

#[tokio::test]
async fn a_pinned_digest_counts_in_place_of_a_stale_one() {
    let (stale, right) = (Digest::of(b"before"), Digest::of(&packed_chart("1.0.0")));
    let server = repository(index(stale.hex()));
    let at = |version: String| chart(&format!("http://{}", server.host), &version);
    let error = sync(anonymous(), &at("1.0.0".into())).await.unwrap_err();
    assert!(error.to_string().contains(right.as_str()), "{error}");
    assert!(error.hint().unwrap().contains("VERSION@sha256:"));
    sync(anonymous(), &at(format!("1.0.0@{right}")))
        .await
        .unwrap();
    let wrong = at(format!("1.0.0@{}", Digest::of(b"other")));
    assert_eq!(
        sync(anonymous(), &wrong).await.unwrap_err().kind(),
        ErrorKind::Content
    );
}

#[tokio::test]
async fn an_index_may_be_gzipped_and_its_digests_in_capitals() {
    let right = Digest::of(&packed_chart("1.0.0"));
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed
        .write_all(index(&right.hex().to_uppercase()).as_bytes())
        .unwrap();
    let server = repository(packed.finish().unwrap());
    sync(anonymous(), &chart(&format!("http://{}", server.host), ""))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_version_and_a_digest_in_a_registry_must_agree() {
    let other = format!("docker-content-digest: {}", Digest::of(b"other"));
    let registry = StandIn::start(move |request, _| match request.target.rsplit('/').next() {
        Some("0.9.0") => bare(200, &other),
        Some("0.8.0" | "v0.8.0") => bare(404, ""),
        _ => serve_chart(request),
    });
    let (url, layer) = (format!("oci://{}", registry.host), packed_chart("1.0.0"));
    let layer =
        json!({"mediaType": CHART_LAYER, "digest": Digest::of(&layer), "size": layer.len()});
    let digest = Digest::of(json!({"layers": [layer]}).to_string().as_bytes());
    for (version, is_ok) in [("1.0.0", true), ("0.8.0", true), ("0.9.0", false)] {
        let named = Remote::named_by(&format!("{url}/db:{version}@{digest}"));
        let got = anonymous()
            .fetch(&named.unwrap().unwrap(), Freshness::Current)
            .await;
        let got = got.err().map(|it| it.to_string());
        assert_eq!(got.is_none(), is_ok, "{version}: {got:?}");
        assert!(got.is_none_or(|it| it.contains("version 0.9.0 has the digest")));
    }
}

#[tokio::test]
async fn a_refusal_outside_the_repository_names_the_chart() {
    let server = StandIn::start(|request, _| match request.target.as_str() {
        "/repo/index.yaml" => ok(index("").replace("db.tgz", "../db.tgz")),
        _ => bare(401, ""),
    });
    let url = format!("http://{}", server.host);
    let error = sync(anonymous(), &chart(&format!("{url}/repo"), ""))
        .await
        .unwrap_err();
    assert!(
        error.to_string().contains(&format!("{url}/db.tgz")),
        "{error}"
    );
    assert!(error.hint().unwrap().contains("--username"));
}

#[tokio::test]
async fn a_proxy_that_refuses_is_named_with_the_server() {
    let (proxy, mut credentials) = (StandIn::start(|_, _| bare(403, "")), Credentials::default());
    credentials.network.proxies = Some(belay_fetch::Proxies {
        https: format!("http://{}", proxy.host),
        ..Default::default()
    });
    // Only the proxy is ever told this name. The operator fetches in tasks, as here.
    let (fetcher, location) = (
        fetcher(credentials, &cache()),
        chart("https://charts.test", ""),
    );
    let outcome = tokio::spawn(async move { sync(fetcher, &location).await });
    let error = outcome.await.unwrap().unwrap_err().to_string();
    assert!(
        error.contains("it refused a tunnel to charts.test"),
        "{error}"
    );
}
