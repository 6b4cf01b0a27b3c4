use std::fs;

use serde_json::{Value, json};

use super::{render, run, secret, write_app};
use crate::support::Test;
use crate::support::http::{Server, respond};
use crate::support::process::Call;

const PLAIN: &str = r#"# About the app.
kind: Settings
stringData:
  # Above a key.
  password: "sesame: \"open\"\n\u0085é" # Beside it.
  empty: ""
  looks: ["true", "1.0", "null"]
numbers: {whole: -12, part: 1.5, large: 1.0e+21, open_unencrypted: [0.5, true, null, text, "7"]}
list:
  # In a list.
  - true
  - null
  - {sops: nested}
text: |
  two
  lines
---
kind: Second
when: 2024-01-02T03:04:05Z
"#;

/// Returns the recipient of the new key in `file`.
pub fn new_key(test: &Test, file: &str) -> String {
    run(test, &format!("age-keygen -o {file}"));
    run(test, &format!("age-keygen -y {file}"))
}

pub fn encrypt(test: &Test, recipient: &str, plain: &str, flags: &str) -> String {
    test.write("plain.yaml", plain);
    run(
        test,
        &format!("sops encrypt --age {recipient} {flags}plain.yaml"),
    ) + "\n"
}

#[test]
fn decrypts_what_sops_encrypts_and_refuses_what_was_changed() {
    let test = Test::offline();
    let (recipient, stranger) = (new_key(&test, "key.txt"), new_key(&test, "other.txt"));
    test.write("in/.sops.yaml", "creation_rules: []");
    let decrypt = |text: &str| {
        test.write("in/a.sops.yaml", text);
        let args = "render --json -f in -t sops -t subst --secret-input key.txt";
        test.belay(&[]).args(args.split(' ')).run()
    };
    test.write("plain.yaml", PLAIN);
    let want: Vec<Value> = test
        .belay(&["render", "--json", "-f", "plain.yaml"])
        .run()
        .succeeds()
        .json_lines();
    let whole = encrypt(&test, &format!("{stranger},{recipient}"), PLAIN, "");
    let partly = encrypt(&test, &recipient, PLAIN, "--encrypted-regex ^stringData$ ");
    test.write(
        ".sops.yaml",
        format!("creation_rules: [{{age: {recipient}, mac_only_encrypted: true}}]"),
    );
    let loosely = run(&test, "sops encrypt plain.yaml");
    for text in [
        &whole,
        &partly,
        &loosely,
        &format!("\u{feff}{}", whole.replace('\n', "\r\n")),
    ] {
        assert_eq!(decrypt(text).succeeds().json_lines(), want, "{text}");
    }
    decrypt(&whole);
    let printed = test
        .belay(&[
            "render",
            "-f=in",
            "-t=sops",
            "-t=subst",
            "--secret-input=key.txt",
        ])
        .run();
    for comment in [
        "# About the app.",
        "# Above a key.",
        "# Beside it.",
        "# In a list.",
    ] {
        assert!(
            printed.stdout.contains(comment),
            "{comment}:\n{}",
            printed.stdout
        );
    }

    for (text, want) in [
        (partly.replace("Settings", "Changed"), "MAC does not match"),
        (whole.replace("password:", "moved:"), "a.sops.yaml:5"),
        (
            encrypt(&test, &stranger, PLAIN, ""),
            "none of the keys is for age1",
        ),
        (PLAIN.into(), "no `sops` section"),
        (
            "a: b\nsops: {pgp: [], version: 3.9.0}".into(),
            "names no key",
        ),
    ] {
        decrypt(&text)
            .fails()
            .stderr_has(want)
            .never_says("AGE-SECRET")
            .never_says("sesame");
    }
}

#[test]
fn an_app_takes_values_from_an_encrypted_file_and_never_shows_them() {
    let test = Test::offline();
    let recipient = new_key(&test, "key.txt");
    let keys = secret(
        "keys",
        &format!(
            "key.txt: {}",
            json!(fs::read_to_string(test.path("key.txt")).unwrap())
        ),
    );
    let values = encrypt(&test, &recipient, "password: open-sesame\n", "");
    let with = |template: &str| {
        let paths = json!({"values.sops.yml": values, "config/a.yml": format!("#@ load('@ytt:data', 'data')\n{template}")});
        let steps = "sops: {age: {privateKeysSecretRef: {name: keys}}}, ytt: {paths: [config], valuesFrom: [path: values.yml]}";
        render(
            &test,
            &format!("fetch: [inline: {{paths: {paths}}}], template: [{steps}]"),
            &keys,
        )
    };
    assert_eq!(
        with("a: #@ data.values.password").succeeds().json_lines(),
        [json!({"a": "open-sesame"})]
    );
    with("a: #@ fail('bad ' + data.values.password)")
        .fails()
        .stderr_has("bad ")
        .never_says("open-sesame");
}

const PASSWORD: &str = "open-sesame";
const SECRET: &str =
    "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: open-sesame}\n";

/// Writes `name`, encrypted in the format that its name gives.
fn write_encrypted(test: &Test, recipient: &str, name: &str, plain: &str) {
    test.write(name, plain);
    run(
        test,
        &format!("sops encrypt --age {recipient} --in-place {name}"),
    );
}

fn write_chart(test: &Test, data: &str) {
    test.write("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");
    let template =
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  {data}\n");
    test.write("c/templates/a.yaml", template);
}

fn belay(test: &Test, words: &str) -> Call {
    test.belay(&[]).args(words.split(' '))
}

fn with_key(test: &Test, words: &str) -> Call {
    belay(test, words).env("SOPS_AGE_KEY_FILE", test.path("key.txt"))
}

#[test]
fn values_and_manifests_are_decrypted_whatever_they_are_called() {
    let test = Test::offline();
    let (recipient, stranger) = (new_key(&test, "key.txt"), new_key(&test, "other.txt"));
    write_chart(&test, "password: {{ .Values.password }}");
    for name in [
        "prod.sops.yaml",
        "prod.enc.yaml",
        "prod.sops.json",
        "d/values.yaml",
    ] {
        write_encrypted(
            &test,
            &recipient,
            name,
            &json!({"password": PASSWORD}).to_string(),
        );
    }
    test.write("d/Chart.yaml", fs::read(test.path("c/Chart.yaml")).unwrap());
    test.write(
        "d/templates/a.yaml",
        fs::read(test.path("c/templates/a.yaml")).unwrap(),
    );
    write_encrypted(&test, &stranger, "c/other-environment.yaml", "a: b");
    write_encrypted(&test, &recipient, "password.txt", PASSWORD);
    write_encrypted(&test, &recipient, "in/secret.yaml", SECRET);
    write_encrypted(&test, &recipient, "named/secret.sops.yaml", SECRET);
    for input in [
        "-f c --values prod.sops.yaml",
        "-f c --values prod.enc.yaml",
        "-f c --values prod.sops.json",
        "-f c --set-file password=password.txt",
        "-f c -t sops -t helm --values prod.enc.yaml",
        "-f c -t sops -t helm --values helm:prod.sops.yaml",
        "-f c -t sops --values prod.enc.yaml",
        "-f d",
        "-f in",
        "-f in -t sops",
        "-f in -t ytt",
        "-f named -t sops",
    ] {
        let words = format!("render {input}");
        let run = with_key(&test, &words).run().succeeds();
        run.stdout_has(PASSWORD)
            .never_says("ENC[")
            .never_says("lastmodified");
        let run = belay(&test, &words).run().fails().never_says("ENC[");
        run.stderr_has(&recipient).stderr_has("SOPS_AGE_KEY_FILE");
    }

    write_chart(
        &test,
        "a: {{ .Files.Get `other-environment.yaml` | sha256sum }}",
    );
    let run = with_key(&test, "render -f c").run().fails();
    run.stderr_has("c/other-environment.yaml")
        .stderr_has(&stranger);
}

#[test]
fn keys_are_found_where_sops_finds_them() {
    let test = Test::offline();
    let recipient = new_key(&test, "key.txt");
    new_key(&test, "other.txt");
    let [key, other] =
        ["key.txt", "other.txt"].map(|it| fs::read_to_string(test.path(it)).unwrap());
    write_chart(&test, "password: {{ .Values.password }}");
    write_encrypted(&test, &recipient, "v.yaml", "password: open-sesame");
    let render = || belay(&test, "render -f c --values v.yaml");
    let on_one_line = [&other, &key]
        .map(|it| it.lines().last().unwrap())
        .join(" ");
    test.write("config/sops/age/keys.txt", format!("AGE-PLUGIN-X-1\n{key}"));
    for call in [
        render().arg("--secret-input=key.txt"),
        render().env("SOPS_AGE_KEY", &key),
        render()
            .env("SOPS_AGE_KEY", on_one_line)
            .env("SOPS_AGE_KEY_FILE", "missing"),
        render()
            .env("XDG_CONFIG_HOME", test.path("config"))
            .env("SOPS_AGE_KEY", &other),
    ] {
        call.run().succeeds().stdout_has(PASSWORD);
    }
    let run = render()
        .arg("--secret-input=other.txt")
        .env("SOPS_AGE_KEY_FILE", "missing");
    let run = run.run().fails().stderr_has("cannot read `missing`");
    run.never_says("--grant").never_says("AGE-SECRET");

    fs::rename(test.path("config"), test.home().join(".config")).unwrap();
    render().run().succeeds().stdout_has(PASSWORD);
    // A plugin that takes the name gets none of them, and decrypts nothing in its stead.
    test.write("plugins/sops.wasm", belay_test_plugins::templater());
    render()
        .arg("--plugin-dir=plugins")
        .run()
        .succeeds()
        .stdout_has(PASSWORD);
}

#[test]
fn a_kustomizations_files_come_out_as_sops_gives_them() {
    let test = Test::offline();
    let recipient = new_key(&test, "key.txt");
    let files = [
        (
            "app.env",
            "# A note.\nA=open sesame\nEMPTY=\nB_unencrypted=x=y\n",
        ),
        (
            "app.ini",
            "top = 1\n\n; A note.\n[db]\n; Another.\nword = `a#b`\nmore_unencrypted = c\n",
        ),
        ("app.json", "{\"a\": [1, 2.5, true, \"é\"], \"b\": {}}"),
        ("tls.key", "-----BEGIN-----\nopen-sesame\n"),
    ];
    for (name, plain) in files {
        write_encrypted(&test, &recipient, &format!("k/{name}"), plain);
    }
    write_encrypted(&test, &recipient, "base/secret.yaml", SECRET);
    write_encrypted(
        &test,
        &recipient,
        "k/patch.yaml",
        &SECRET.replace("password", "more"),
    );
    test.write("base/kustomization.yaml", "resources: [secret.yaml]");
    let generator = "{name: g, envs: [app.env], files: [app.env, app.ini, app.json, tls.key]}";
    let kustomization = format!(
        "resources: [../base]\npatches: [path: patch.yaml]\nconfigMapGenerator: [{generator}]"
    );
    let utf16 = ("\u{feff}"
        .encode_utf16()
        .chain(kustomization.encode_utf16()))
    .flat_map(u16::to_le_bytes);
    test.write("k/kustomization.yaml", Vec::from_iter(utf16));

    let objects = with_key(&test, "render --json -f k")
        .run()
        .succeeds()
        .json_lines();
    assert_eq!(
        objects[1]["stringData"],
        json!({"password": PASSWORD, "more": PASSWORD})
    );
    assert_eq!(objects[0]["data"]["A"], "open sesame");
    for (name, _) in files {
        let sops = test.call("sops").arg("decrypt").arg(format!("k/{name}"));
        let want = sops
            .env("SOPS_AGE_KEY_FILE", "key.txt")
            .run()
            .succeeds()
            .stdout;
        let got = objects[0]["data"][name].as_str().unwrap();
        assert_eq!(got.trim_end(), want.trim_end(), "{name}");
    }
    belay(&test, "render -f k")
        .run()
        .fails()
        .stderr_has(&recipient);
}

#[test]
fn ciphertext_goes_only_to_what_decrypts_it() {
    let test = Test::offline();
    let recipient = new_key(&test, "key.txt");
    let partly = "--encrypted-regex ^(stringData|spec)$ ";
    let custom = "apiVersion: isindir.github.com/v1alpha3\nkind: SopsSecret\nmetadata: {name: s}\nspec: {a: b}\n";
    let [custom, secret] = [custom, SECRET].map(|it| encrypt(&test, &recipient, it, partly));
    test.write(
        "joined.yaml",
        format!("{custom}---\n{secret}---\n{}", super::config_map("c")),
    );
    let objects = with_key(&test, "render --json -f joined.yaml")
        .run()
        .succeeds()
        .json_lines();
    let sealed = objects[0]["spec"]["a"].as_str().unwrap();
    assert!(sealed.starts_with("ENC[") && objects[0]["sops"].is_object());
    assert_eq!(objects[1]["stringData"]["password"], PASSWORD);
    assert_eq!(objects[2]["metadata"]["name"], "c");
    test.write("custom.yaml", custom);
    belay(&test, "render -f custom.yaml").run().succeeds();

    write_chart(&test, "a: {{ .Values.a | sha256sum }}");
    test.write("copied.yaml", json!({"a": sealed}).to_string());
    test.write("cut.yaml", secret.split("sops:").next().unwrap());
    for (input, place) in [
        ("-f c --values copied.yaml", "copied.yaml:1: a value"),
        ("-f cut.yaml", "cut.yaml:1: `stringData.password`"),
    ] {
        let run = with_key(&test, &format!("render {input}")).run().fails();
        run.stderr_has(place).stderr_has("still encrypted");
    }
}

#[test]
fn no_part_of_a_decrypted_value_is_in_an_error() {
    let test = Test::offline();
    let recipient = new_key(&test, "key.txt");
    write_encrypted(
        &test,
        &recipient,
        "a.yaml",
        &SECRET.replace(PASSWORD, "'x${sesame}y'"),
    );
    write_encrypted(
        &test,
        &recipient,
        "a.sops.yaml",
        &SECRET.replace(PASSWORD, "'x${sesame}y'"),
    );
    write_encrypted(
        &test,
        &recipient,
        "v.yaml",
        "password: open-sesame\npin: 735911",
    );
    write_chart(
        &test,
        "a: {{ printf `%v %v` .Values.password (int .Values.pin) | fail }}",
    );
    for (input, want) in [
        ("-t subst -f a.yaml", "is not set"),
        ("-t sops -t subst -f a.sops.yaml", "is not set"),
        ("-f c --values v.yaml", "(secret) (secret)"),
    ] {
        let run = with_key(&test, &format!("render {input}")).run().fails();
        run.stderr_has(want)
            .never_says("sesame")
            .never_says("735911");
    }
}

#[test]
fn a_decrypted_value_is_deployed_and_stays_hidden_after_it_has_changed() {
    let test = Test::new();
    let recipient = new_key(&test, "key.txt");
    write_chart(
        &test,
        "{password: {{ .Values.password }}, tag: {{ .Values.tag_unencrypted }} }",
    );
    let run = |words: &str| with_key(&test, words).run().succeeds().never_says("sesame");
    for password in [PASSWORD, "another-sesame"] {
        let values = format!(
            "{{password: {password}, tag_unencrypted: tag-{}}}",
            password.len()
        );
        write_encrypted(&test, &recipient, "v.yaml", &values);
        run("deploy -a shop -y -c -f c --values v.yaml").stdout_has("tag-1");
        assert_eq!(test.get("configmap/a")["data"]["password"], password);
    }
    let kept = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"v": fs::read_to_string(test.path("v.yaml")).unwrap()},
        "metadata": {"name": "kept", "annotations": {"belay.dev/allow-ciphertext": "true"}}});
    test.deploy("other", std::slice::from_ref(&kept))
        .run()
        .succeeds();
    assert_eq!(test.get("configmap/kept")["data"], kept["data"]);
    run("rollback -a shop -y -c");
    assert_eq!(test.get("configmap/a")["data"]["password"], PASSWORD);
}

#[test]
fn an_apps_sops_step_gives_the_keys_for_all_its_files() {
    let test = Test::offline();
    let recipient = new_key(&test, "key.txt");
    let key = json!(fs::read_to_string(test.path("key.txt")).unwrap());
    let encrypted = |plain| encrypt(&test, &recipient, plain, "");
    let (manifest, values) = (encrypted(SECRET), encrypted("word: open-sesame"));
    let beside = secret("keys", &format!("key.txt: {key}"))
        + &secret("values", &format!("v.yaml: {}", json!(values)));
    let sops = "sops: {age: {privateKeysSecretRef: {name: keys}}}";
    let cases = [
        (json!({"a.enc.yaml": manifest}), ""),
        (
            json!({"a.yaml": manifest, "kustomization.yaml": "resources: [a.yaml]"}),
            "plugin: {name: kustomize}",
        ),
        (
            json!({"a.yaml": "a: ${word}"}),
            "plugin: {name: subst, valuesFrom: [secretRef: {name: values}]}",
        ),
        (
            json!({"a.yaml": "a: ${word}", "v": values}),
            "plugin: {name: subst, valuesFrom: [path: v]}",
        ),
    ];
    for (paths, step) in cases {
        let spec =
            |steps: &str| format!("fetch: [inline: {{paths: {paths}}}], template: [{steps}]");
        let run = render(&test, &spec(&format!("{sops}, {step}")), &beside);
        run.succeeds().stdout_has(PASSWORD).never_says("ENC[");
        render(&test, &spec(step), &beside)
            .fails()
            .stderr_has("sops: {secretRef:");
        write_app(&test, &spec(step), &beside);
        with_key(&test, "render --app-file=app.yaml")
            .run()
            .succeeds();
    }
}

#[test]
fn decrypted_values_stay_hidden_when_they_are_stored_and_reused() {
    let test = Test::new();
    let recipient = new_key(&test, "key.txt");
    write_chart(&test, "sum: {{ sha256sum .Values.phrase }}");
    test.write("c/templates/NOTES.txt", "Say {{ .Values.phrase }}.");
    write_encrypted(&test, &recipient, "v.yaml", &format!("phrase: {PASSWORD}"));
    with_key(&test, "deploy -a a -f c --values v.yaml -y")
        .run()
        .succeeds();
    let hides = |words| belay(&test, words).run().never_says(PASSWORD);
    for words in [
        "deploy -a a -f c -y --set-string=phrase=",
        "rollback -a a -y",
    ] {
        hides(words).succeeds();
    }
    test.write(
        "c/templates/b.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: b}}",
    );
    hides("deploy -a a -f c -y")
        .succeeds()
        .stdout_has("1 to create, 1 unchanged");
    hides("get values -a a --all").stdout_has("phrase: (secret)");
    hides("get notes -a a").stdout_has("Say (secret).");
    test.write("c/templates/b.yaml", "{{ fail .Values.phrase }}");
    hides("deploy -a a -f c -y").fails().stderr_has("(secret)");
}

/// Stands in for Vault's transit engine. Its ciphertext is the plaintext.
pub fn transit() -> (Server, String) {
    let server = Server::start(|request, client| {
        if !request
            .headers
            .contains(&("x-vault-token".into(), "vault-token".into()))
        {
            return respond(client, 403, &[], br#"{"errors": ["permission denied"]}"#);
        }
        let asked: Value = serde_json::from_slice(&request.body)?;
        let data = json!({"ciphertext": asked["plaintext"], "plaintext": asked["ciphertext"]});
        respond(
            client,
            200,
            &[],
            json!({"data": data}).to_string().as_bytes(),
        )
    });
    let url = format!("http://{}", server.address);
    (server, url)
}

#[test]
fn a_file_of_three_key_groups_opens_for_a_user_and_for_an_app() {
    let test = Test::offline();
    let (_server, url) = transit();
    test.write("a.yaml", SECRET);
    // A short path, since the agent's socket is in it.
    let gnupg = tempfile::tempdir().unwrap();
    let script = format!(
        r#"trap 'gpgconf --kill all' EXIT
        mkdir -p ~/.ssh && ssh-keygen -q -t rsa -b 2048 -N '' -f ~/.ssh/id_rsa
        gpg --batch --passphrase '' --quick-generate-key someone future-default
        gpg --armor --export-secret-keys >key.asc
        fp=$(gpg --list-keys --with-colons | awk -F: '/^fpr/ {{print $10; exit}}')
        echo "creation_rules: [key_groups: [age: ['$(cat ~/.ssh/id_rsa.pub)'], pgp: ['$fp'],
          hc_vault: ['{url}/v1/transit/keys/app']]]" >.sops.yaml
        VAULT_TOKEN=vault-token sops encrypt a.yaml >a.sops.yaml"#
    );
    let with_gnupg = |call: Call| call.env("GNUPGHOME", gnupg.path());
    with_gnupg(test.call("sh").args(["-ec", &script]))
        .run()
        .succeeds();
    let user = |words| with_gnupg(belay(&test, words)).env("VAULT_TOKEN", "vault-token");
    let runs = [
        user("render -f a.sops.yaml").env("VAULT_ADDR", &url).run(),
        user("render -f a.sops.yaml -t sops")
            .env("VAULT_ADDR", &url)
            .run(),
        user("render -f a.sops.yaml").run(),
    ];
    with_gnupg(test.call("gpgconf").args(["--kill", "all"]))
        .run()
        .succeeds();
    let [plain, by_step, unconfigured] = runs;
    plain.succeeds().stdout_has(PASSWORD);
    by_step.succeeds().stdout_has(PASSWORD);
    (unconfigured.fails().stderr_has("a.sops.yaml"))
        .stderr_has(&format!(
            "has one from 2; group 3: Vault key {url}/v1/transit/keys/app"
        ))
        .stderr_has("set VAULT_ADDR")
        .never_says("vault-token");

    let text = |path| json!(fs::read_to_string(path).unwrap());
    let ssh = text(test.home().join(".ssh/id_rsa"));
    let beside = secret("pgp", &format!("key: {}", text(test.path("key.asc"))))
        + &secret(
            "more",
            &format!("ssh: {ssh}, VAULT_ADDR: '{url}', VAULT_TOKEN: vault-token"),
        );
    fs::remove_dir_all(test.home().join(".ssh")).unwrap();
    let spec = format!(
        "fetch: [inline: {{paths: {{a.yaml: {}}}}}], template: [sops: {{pgp: {{privateKeysSecretRef: {{name: pgp}}}}, secretRef: {{name: more}}}}]",
        text(test.path("a.sops.yaml"))
    );
    render(&test, &spec, &beside)
        .succeeds()
        .stdout_has(PASSWORD);
}
