//! An App's stored data goes only with the App's own consent, and its secrets stay hidden.

use super::*;
use crate::data::claim;
use crate::recipes::sops::{encrypt, new_key, transit};

#[test]
fn an_app_prunes_data_only_if_its_spec_says_so() {
    let (t, operator) = started(&[]);
    t.apply(&[app("db", &[map("a"), claim("data")])]);
    await_ready(&t, "db");
    t.apply(&[app("db", &[map("a")])]);
    let status = await_ready(&t, "db")["status"].to_string();
    assert!(status.contains("keep PersistentVolumeClaim"), "{status}");
    assert!(lives(&t, "pvc/data"));

    t.patch(
        &own("db"),
        json!({"spec": {"deploy": {"allowDataLoss": true}}}),
    );
    await_gone(&t, "pvc/data");
    abandon(&t, operator);
}

#[test]
fn an_app_that_is_pruned_keeps_the_data_that_a_deleted_one_takes_along() {
    let (t, operator) = started(&[]);
    let child = |name| app(name, &[map(name), claim(name)]);
    deploy(&t, &[child("pruned"), child("deleted")])
        .run()
        .succeeds();
    deploy(&t, &[child("deleted")]).run().succeeds();
    delete(&t).run().succeeds();
    assert!(!t.exists("configmap/pruned") && lives(&t, "pvc/pruned"));
    assert!(!lives(&t, "pvc/deleted"));
    let events = t.list(&["events", "--field-selector=reason=DataKept"]);
    let kept = Vec::from_iter(events.iter().map(|it| text(&it["message"])));
    assert!(kept.len() == 1 && kept[0].ends_with("pruned"), "{kept:?}");
    abandon(&t, operator);
}

#[test]
fn an_apps_values_are_decrypted_with_its_own_key_or_not_deployed() {
    let (t, operator) = started(&[]);
    let values = encrypt(&t, &new_key(&t, "key.txt"), "word: open-sesame", "");
    let key = std::fs::read_to_string(t.path("key.txt")).unwrap();
    let reference = json!({"configMapRef": {"name": "values"}});
    let keyless = with_values(app("db", &[valued("a", "${word}")]), reference);
    t.apply(&[
        secret("keys", &[("key.txt", &key)]),
        config_map("values", &[("v.yaml", &values)]),
        keyless.clone(),
    ]);
    eventually("the App asks for its key", || {
        let status = t.get(&own("db"))["status"].to_string();
        status.contains("needs the age key")
    });
    assert!(!t.exists("configmap/a"));

    let sops = json!({"sops": {"age": {"privateKeysSecretRef": {"name": "keys"}}}});
    let steps = json!([sops, keyless["spec"]["template"][0]]);
    t.apply(&[keyless.set("/spec/template", steps)]);
    await_value(&t, "a", "open-sesame");
    let said = json!([await_ready(&t, "db"), t.list(&["events"])]);
    assert!(!said.to_string().contains("sesame"), "{said}");
    abandon(&t, operator).never_says("sesame");
}

#[test]
fn an_apps_key_is_asked_of_the_vault_that_its_secret_names() {
    let ((t, operator), (_server, url)) = (started(&[]), transit());
    t.write("v.yaml", "word: open-sesame");
    let key = format!("--hc-vault-transit={url}/v1/transit/keys/app");
    let sops = t.call("sops").args(["encrypt", &key, "v.yaml"]);
    let values = sops
        .env("VAULT_TOKEN", "vault-token")
        .run()
        .succeeds()
        .stdout;
    let reference = json!({"configMapRef": {"name": "values"}});
    let keyless = with_values(app("db", &[valued("a", "${word}")]), reference);
    let steps = json!([{"sops": {"secretRef": {"name": "keys"}}}, keyless["spec"]["template"][0]]);
    let keys = |token| secret("keys", &[("VAULT_ADDR", &url), ("VAULT_TOKEN", token)]);
    t.apply(&[
        keys("outdated"),
        config_map("values", &[("v.yaml", &values)]),
        keyless.set("/spec/template", steps),
    ]);
    eventually("the App says that it is refused", || {
        let status = t.get(&own("db"))["status"].to_string();
        status.contains("transit/keys/app") && status.contains("permission denied")
    });
    t.apply(&[keys("vault-token")]);
    await_value(&t, "a", "open-sesame");
    abandon(&t, operator).never_says("vault-token");
}
