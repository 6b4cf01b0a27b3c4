//! An aggregated API that passes an apply on to a create, as kapp-controller's does for Packages.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use serde_json::{Value, json};

use crate::support::manifests::config_map;
use crate::support::proxy::{Fate, Incoming};
use crate::support::{Test, eventually};

fn as_aggregated(request: &Incoming) -> Fate {
    let body: Value = serde_json::from_slice(request.body).unwrap_or_default();
    match request.is_write() && body["metadata"]["resourceVersion"] == "1" {
        true => Fate::Fail("resourceVersion should not be set on objects to be created"),
        false => Fate::Pass,
    }
}

#[test]
fn an_object_is_created_there_and_later_loses_a_dropped_field() {
    let test = Test::new();
    let proxy = test.proxy(as_aggregated);
    for data in [&[("kept", "1"), ("dropped", "2")][..], &[("kept", "1")]] {
        let deploy = test.deploy("shop", &[config_map("a", data)]);
        deploy.user(&proxy.user).run().succeeds();
    }
    assert_eq!(test.get("configmap/a")["data"], json!({"kept": "1"}));
}

#[test]
fn an_object_that_another_app_has_just_created_there_is_not_overwritten() {
    let test = Test::new();
    let (arrived, release) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
    let is_released = release.clone();
    let proxy = test.proxy(move |request| {
        let fate = as_aggregated(request);
        if matches!(fate, Fate::Fail(_)) && arrived.0.send(()).is_ok() {
            eventually("the other app is there", || {
                is_released.load(Ordering::SeqCst)
            });
        }
        fate
    });
    let ours = test.deploy("shop", &[config_map("a", &[("by", "shop")])]);
    let ours = ours.user(&proxy.user).spawn();
    eventually("the apply is on its way", || arrived.1.try_recv().is_ok());
    test.deploy("billing", &[config_map("a", &[("by", "billing")])])
        .run()
        .succeeds();
    release.store(true, Ordering::SeqCst);
    ours.finish().fails().stderr_has("billing");
    assert_eq!(test.get("configmap/a")["data"], json!({"by": "billing"}));
}
