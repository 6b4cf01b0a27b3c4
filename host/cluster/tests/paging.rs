//! A list whose later pages have expired, from a stand-in for a server that has just compacted.
#![cfg(test)]

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;

use belay_cluster::{Access, Cluster, Detail, Follower, News, Resource, Scope};
use serde_json::{Value, json};

/// Gives the first page with `gone`, a 410, then all of the list with `a` and `b`.
async fn compacting_cluster() -> (Cluster, Scope, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = json!({
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": listener.local_addr().unwrap().to_string()}}],
    });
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
    let scope = Scope::new(Resource::core("ConfigMap", "configmaps"), "shop");
    (Cluster::connect(&access).await.unwrap(), scope, requests)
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
