//! Stand-ins for servers that a test cannot start: one that has just compacted, and old ones.
#![cfg(test)]

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;

use belay_cluster::records::{App, LockOptions, Store};
use belay_cluster::{Access, Cluster, Detail, Follower, News, Resource, Scope};
use serde_json::{Value, json};

/// Gives these answers in turn, and reports each request.
async fn answering(answers: Vec<(u16, Value)>) -> (Cluster, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = json!({
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": listener.local_addr().unwrap().to_string()}}],
    });
    let (asked, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for ((code, body), mut client) in answers.into_iter().zip(listener.incoming().flatten()) {
            let lines = BufReader::new(&client).lines().map(Result::unwrap);
            let _ = asked.send(lines.take_while(|it| !it.is_empty()).collect());
            write!(
                client,
                "HTTP/1.1 {code} \r\nconnection: close\r\n\r\n{body}"
            )
            .unwrap();
        }
    });
    let access = Access {
        inline: Some(config.to_string()),
        ..Access::default()
    };
    (Cluster::connect(&access).await.unwrap(), requests)
}

/// Gives the first page with `gone`, a 410, then all of the list with `a` and `b`.
async fn compacting_cluster() -> (Cluster, Scope, mpsc::Receiver<String>) {
    let items =
        |names: &[&str]| Value::from_iter(names.iter().map(|it| json!({"metadata": {"name": it}})));
    let answers = [
        (
            200,
            json!({"metadata": {"continue": "next"}, "items": items(&["gone"])}),
        ),
        (410, json!({"kind": "Status", "message": "too old"})),
        (200, json!({"items": items(&["a", "b"])})),
    ];
    let (cluster, requests) = answering(answers.into()).await;
    let scope = Scope::new(Resource::core("ConfigMap", "configmaps"), "shop");
    (cluster, scope, requests)
}

#[tokio::test]
async fn a_list_starts_again_in_one_page() {
    let (cluster, scope, requests) = compacting_cluster().await;
    let listing = cluster.list(&scope).await.unwrap();
    assert_eq!(
        Vec::from_iter(listing.objects.iter().map(|it| it.name())),
        ["a", "b"]
    );
    let last = requests.try_iter().nth(2).unwrap();
    assert!(last.contains("limit=0") && !last.contains("next"), "{last}");
}

#[tokio::test]
async fn a_follower_starts_again_without_a_complaint() {
    let (cluster, scope, _) = compacting_cluster().await;
    let follower = Follower {
        scope,
        detail: Detail::Whole,
        longest_pause: Duration::from_secs(1),
    };
    let (tell, mut told) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(follower.run(cluster, move |news| match news {
        News::Listed(names) => drop(tell.send(Ok(names.len()))),
        News::Unreadable(error) => drop(tell.send(Err(error))),
        _ => {}
    }));
    assert_eq!(told.recv().await.unwrap().unwrap(), 2);
}

#[tokio::test]
async fn a_version_must_be_known_to_be_recent_enough() {
    for (version, is_supported) in [
        ("v1.9.11", false),
        ("v1.21.14-eks-1", false),
        ("v0.0.0-master", false),
        ("", false),
        ("v1.22.0-rc.0", true),
        ("v1.22.4+k3s1", true),
        ("v1.100.0", true),
    ] {
        let (cluster, _) = answering(vec![(200, json!({"gitVersion": version}))]).await;
        for _ in 0..2 {
            let checked = cluster.check_version().await;
            assert_eq!(checked.is_ok(), is_supported, "{version}: {checked:?}");
        }
    }
}

#[tokio::test]
async fn a_recent_server_is_not_asked_for_its_version() {
    let kind = json!({"responseKind": {"kind": "HorizontalPodAutoscaler"}});
    let versions = json!([{"version": "v2", "resources": [kind]}]);
    let groups = json!({"items": [{"metadata": {"name": "autoscaling"}, "versions": versions}]});
    let (cluster, requests) = answering(vec![(200, groups); 3]).await;
    cluster.discover().await.unwrap();
    cluster.check_version().await.unwrap();
    assert_eq!(requests.try_iter().count(), 2);
}

#[tokio::test]
async fn an_old_server_gets_no_write() {
    let version = (200, json!({"gitVersion": "v1.21.2"}));
    let answers = vec![(404, json!({"kind": "Status"})), version.clone(), version];
    let (cluster, requests) = answering(answers).await;
    let app = App::new("web", "shop").unwrap();
    let store = Store { cluster, app };
    let options = LockOptions {
        who: "test".into(),
        timeout: Duration::ZERO,
        take: false,
    };
    let head = store.head().await.unwrap();
    let refusal = store.lock(&head, &options, &|_| {}).await.err().unwrap();
    let message = refusal.to_string();
    assert!(
        message.contains("1.22 or later") && message.contains("v1.21.2"),
        "{message}"
    );
    assert!(requests.try_iter().all(|it| it.starts_with("GET ")));
}

#[tokio::test]
async fn a_silent_server_without_a_scheme_may_want_https() {
    let (cluster, _requests) = answering(Vec::new()).await;
    let scope = Scope::new(Resource::core("ConfigMap", "configmaps"), "shop");
    let said = cluster.list(&scope).await.err().unwrap().to_string();
    assert!(said.contains("`server` with https://"), "{said}");
}

#[tokio::test]
async fn only_an_old_server_may_refuse_to_name_the_user() {
    for (version, want) in [("v1.22.4", Some(None)), ("v1.28.0", None)] {
        let refusal = (403, json!({"kind": "Status"}));
        let (cluster, _) = answering(vec![refusal, (200, json!({"gitVersion": version}))]).await;
        assert_eq!(cluster.user().await.ok(), want, "{version}");
    }
}
