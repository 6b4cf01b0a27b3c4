//! What a sync of a chart costs, and indexes as servers really have them.

use std::io::Write;

use belay_fetch::oci::Digest;
use belay_fetch::{Credentials, ErrorKind};
use flate2::{Compression, write::GzEncoder};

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
