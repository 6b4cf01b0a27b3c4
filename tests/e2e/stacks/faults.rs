//! A stack deploy that is killed at any write is completed by running it again.
//!
//! `BELAY_TEST_SEED=N` tries other seeds. A dead holder's lock has to expire, so they run side by side.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::SeqCst};

use serde_json::json;

use super::kit::{needs, stack, states, write_in};
use crate::changes::kit::map;
use crate::support::manifests::namespace;
use crate::support::process::Signal;
use crate::support::proxy::Fate;
use crate::support::user::User;
use crate::support::{Test, eventually};

const SEEDS: u64 = 6;
/// Of the deploy that is killed, about.
const WRITES: u64 = 36;

#[derive(Default)]
struct Trap {
    /// Below zero, it has struck.
    writes_left: AtomicIsize,
    is_killed: AtomicBool,
}

#[test]
fn a_killed_deploy_is_completed_by_the_next() {
    let t = Test::new();
    let base = std::env::var("BELAY_TEST_SEED").map_or(0, |it| it.parse().unwrap());
    let traps = (0..SEEDS).map(|it| (format!("{}-{it}", t.namespace), Trap::default()));
    let traps = Arc::new(BTreeMap::from_iter(traps));
    t.apply(&Vec::from_iter(traps.keys().map(|it| namespace(it))));
    let shared = traps.clone();
    let proxy = t.proxy(move |request| {
        let trap = request.path.split('/').find_map(|it| shared.get(it));
        match trap.filter(|it| request.is_write() && it.writes_left.fetch_sub(1, SeqCst) <= 0) {
            Some(trap) => {
                eventually("the run is killed", || trap.is_killed.load(SeqCst));
                Fate::DropBefore
            }
            None => Fate::Pass,
        }
    });
    std::thread::scope(|scope| {
        for (part, (name, trap)) in (0..).zip(traps.iter()) {
            t.delete_afterwards(&format!("namespace/{name}"));
            // Each seed has its own stretch of the run.
            let stretch = WRITES / SEEDS;
            let point =
                part * stretch + fastrand::Rng::with_seed(base * SEEDS + part).u64(..stretch);
            trap.writes_left.store(point as isize, SeqCst);
            let (t, user) = (&t, &proxy.user);
            let thread = std::thread::Builder::new().name(format!("write {point}"));
            thread
                .spawn_scoped(scope, move || run(t, user, name, trap))
                .unwrap();
        }
    });
}

fn run(t: &Test, proxied: &User, name: &str, trap: &Trap) {
    let deploy = || stack(t, &format!("deploy -y --prune --json -f {name} -n {name}"));
    let objects = || {
        let all = t
            .list(&["configmaps", "-n", name, "-l", "belay.dev/app"])
            .into_iter();
        let all = all.map(|it| it["metadata"].clone());
        BTreeMap::from_iter(
            all.map(|it| (it["name"].as_str().unwrap().to_owned(), it["uid"].clone())),
        )
    };
    let a = ("a", json!({}), vec![map("a"), map("moved")]);
    write_in(
        t,
        name,
        json!({}),
        &[a, ("old", json!({}), vec![map("old"), map("heirloom")])],
    );
    deploy().run().succeeds();
    let before = objects();

    let mut apps = vec![
        ("a", json!({}), vec![map("a")]),
        ("b", needs(&["a"]), vec![map("moved"), map("heirloom")]),
        ("brief", json!({}), vec![map("brief")]),
    ];
    write_in(t, name, json!({}), &apps);
    let mut killed = deploy().user(proxied).spawn();
    eventually("the trap has struck", || {
        trap.writes_left.load(SeqCst) < 0 || !killed.is_running()
    });
    if killed.is_running() {
        killed.signal(Signal::Kill);
    }
    killed.finish();
    trap.is_killed.store(true, SeqCst);

    // An app that the killed run has begun must be found, though no whole run ever had it.
    apps.pop();
    write_in(t, name, json!({}), &apps);
    let run = deploy().run().succeeds();
    assert!(states(&run).starts_with("a=up b=up"), "{run}");
    let mut want = before;
    want.remove("old");
    assert_eq!(objects(), want, "{run}");
}
