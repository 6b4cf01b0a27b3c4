//! Changes that wait for a person or for their time.

use super::*;

fn edit(t: &Test, name: &str, value: &str) {
    let data = json!({"data": {"value": value}});
    t.patch(&format!("configmap/{name}"), data);
}

#[test]
fn a_change_waits_for_approval_or_a_window_and_drift_is_only_reported() {
    let (t, operator) = started(&[]);
    approval(&t);
    drift_and_windows(&t, &operator);
    abandon(&t, operator).never_says("hunter2hunter2");
}

fn approval(t: &Test) {
    let shop = |value: &str| {
        let login = secret("login", &[("password", "hunter2hunter2")]);
        let app = app("shop", &[valued("shop", value), login]);
        app.set("/spec/requireApproval", true)
    };
    let waiting = |words: &str| {
        let status = await_reason(t, "shop", "AwaitingApproval", words)["status"].take();
        assert!(!status.to_string().contains("hunter2"), "{status}");
        assert!(!status.to_string().contains("aHVudGVy"), "{status}");
        text(&status["plan"]["id"])
    };
    let approve = |id: &str| t.belay(&["app", "approve", "shop", "--plan", id]).run();
    t.apply(&[shop("one")]);
    let first = waiting("2 to create");
    let shown = t.belay(&["app", "get", "shop"]).run().succeeds();
    shown.stdout_has(&first).stdout_has("+   value: one");
    approve("other").fails().stderr_has(&first);
    assert!(!t.exists("configmap/shop"));
    approve(&first).succeeds();
    assert_eq!(value(t, "shop"), "one");
    assert!(text(&revisions(t, "shop")[0]["who"]).contains(" through "));

    // Other input makes another plan, and the running revision is repaired meanwhile.
    t.apply(&[shop("two")]);
    let second = waiting("1 to update");
    t.apply(&[shop("three")]);
    let third = waiting("1 to update");
    assert_ne!(second, third);
    approve(&second).fails().stderr_has(&third);
    // Input that renders the same does not.
    let noted = shop("three").set("/spec/fetch/0/inline/paths/note.txt", "hello");
    t.apply(&[noted]);
    assert_eq!(waiting("1 to update"), third);
    let replace = t.kubectl(&["delete", "configmap/shop"]);
    replace.run().succeeds();
    await_value(t, "shop", "one");
    approve(&third).fails();
    assert_eq!(value(t, "shop"), "one");
    approve(&waiting("1 to update")).succeeds();
    assert_eq!(value(t, "shop"), "three");
    assert_eq!(t.get(&own("shop"))["status"]["plan"], Value::Null);
}

fn drift_and_windows(t: &Test, operator: &Operator) {
    let web = |value: &str| app("web", &[valued("web", value)]).set("/spec/syncPeriod", "1s");
    t.apply(&[web("one").set("/spec/drift", "Report")]);
    await_ready(t, "web");
    edit(t, "web", "by hand");
    await_reason(t, "web", "Drifted", "data.value was changed by kubectl");
    eventually("the metric says so", || {
        operator.metric("belay_app_drifted", r#"name="web""#) == 1.0
    });
    assert_eq!(value(t, "web"), "by hand");
    t.belay(&["app", "kick", "web"]).run().succeeds();
    assert_eq!(value(t, "web"), "one");
    assert_eq!(events(t, "web", "Drifted").len(), 1);

    let leap_day = json!([{"kind": "allow", "schedule": "0 0 29 2 *", "duration": "1s", "timeZone": "Asia/Tokyo"}]);
    t.apply(&[web("one").set("/spec/windows", leap_day.clone())]);
    await_ready(t, "web");
    edit(t, "web", "by hand");
    let status = await_reason(t, "web", "OutsideWindow", "waiting to repair")["status"].take();
    assert!(text(&status["nextWindow"]).ends_with("-02-28T15:00:00Z"));
    t.apply(&[web("two").set("/spec/windows", leap_day)]);
    await_reason(t, "web", "OutsideWindow", "1 to update");
    assert_eq!(value(t, "web"), "by hand");
    let always = json!([{"kind": "allow", "schedule": "* * * * *", "duration": "1h"}]);
    t.apply(&[web("two").set("/spec/windows", always)]);
    assert_eq!(await_ready(t, "web")["status"]["drift"], Value::Null);
    assert_eq!(value(t, "web"), "two");
}
