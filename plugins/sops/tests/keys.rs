//! Files that the real `sops` has made, opened with each kind of key that the plugin holds itself.
#![cfg(test)]

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use belay_sdk::template::{MemoryHost, NamedBytes, Output, Setting};

struct Desk(PathBuf);

impl Desk {
    fn new(name: &str) -> Self {
        let name = format!("sops-{name}-{}", std::process::id());
        let desk = Self(PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name));
        fs::create_dir_all(&desk.0).unwrap();
        desk
    }

    fn run(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        let shell = shell.args(["-ec", script]).current_dir(&self.0);
        let output = shell.env("HOME", &self.0).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{script}: {said}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// A new identity and its recipient.
    fn age_key(&self, name: &str) -> (String, String) {
        let key = self.run(&format!("age-keygen | tee {name}"));
        (
            key,
            self.run(&format!("age-keygen -y {name}")).trim().into(),
        )
    }

    fn encrypt(&self, rule: &str, name: &str, plain: &str) -> String {
        fs::write(
            self.0.join(".sops.yaml"),
            format!("creation_rules: [{{{rule}}}]"),
        )
        .unwrap();
        fs::write(self.0.join(name), plain).unwrap();
        self.run(&format!("sops encrypt {name}"))
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

fn decrypt(name: &str, text: &str, keys: &[&str]) -> Result<String, String> {
    let mut host = MemoryHost::new([(name, text)]);
    let mut request = host.request("a", &[name]);
    let (key, value) = ("inPlace".into(), "true".into());
    request.options.push(Setting { key, value });
    request.secrets.extend(keys.iter().map(|key| NamedBytes {
        name: "keys".into(),
        data: key.as_bytes().into(),
    }));
    match belay_sops::render(&request, &mut host)
        .map_err(|it| it.message)?
        .output
    {
        Output::Tree(mut files) => Ok(String::from_utf8(files.remove(0).data.unwrap()).unwrap()),
        Output::Manifests(_) => panic!("it has rendered"),
    }
}

#[test]
fn key_groups_open_with_any_that_reach_the_threshold() {
    let desk = Desk::new("groups");
    let keys = ["a", "b", "c", "d"].map(|it| desk.age_key(it));
    let [a, b, c, d] = keys.each_ref().map(|it| it.0.as_str());
    let [ra, rb, rc, rd] = keys.each_ref().map(|it| it.1.as_str());
    let groups = format!("key_groups: [age: [{ra}], age: [{rb}], age: [{rc}, {rd}]]");
    for (name, plain) in [
        ("a.yaml", "word: sesame"),
        ("a.json", r#"{"word": "sesame"}"#),
        ("a.env", "word=sesame"),
        ("a.ini", "[a]\nword = sesame"),
        ("a.txt", "sesame"),
    ] {
        let text = desk.encrypt(&format!("shamir_threshold: 2, {groups}"), name, plain);
        for held in [&[a, b][..], &[d, a], &[b, c], &[a, b, c, d]] {
            assert!(
                decrypt(name, &text, held).unwrap().contains("sesame"),
                "{name}"
            );
        }
        let error = decrypt(name, &text, &[c, d]).unwrap_err();
        let want = format!(
            "`{name}`: it needs a key from 2 of its 3 key groups, and has one from 1; group 1: none of the keys is for {ra}"
        );
        assert!(
            error.contains(&want) && error.contains(rb) && !error.contains(rc),
            "{error}"
        );
    }

    let text = desk.encrypt(&groups, "a.yaml", "word: sesame");
    assert!(decrypt("a.yaml", &text, &[a, b, c]).is_ok());
    assert!(
        decrypt("a.yaml", &text, &[a, b])
            .unwrap_err()
            .contains("3 of its 3")
    );
    let lowered = text.replace("shamir_threshold: 3", "shamir_threshold: 2");
    assert!(
        decrypt("a.yaml", &lowered, &[a, b])
            .unwrap_err()
            .contains("changed")
    );
}

#[test]
fn ssh_keys_are_identities() {
    let desk = Desk::new("ssh");
    let ssh_key = |name: &str, flags: &str| {
        let key = desk.run(&format!("ssh-keygen -q {flags} -f {name}; cat {name}"));
        let rule = format!("age: {}", desk.run(&format!("cat {name}.pub")).trim());
        (key, desk.encrypt(&rule, "a.yaml", "word: sesame"))
    };
    let made = [
        ssh_key("ed", "-t ed25519 -N ''"),
        ssh_key("rsa", "-t rsa -b 2048 -N ''"),
        ssh_key("pem", "-t rsa -b 2048 -m PEM -N ''"),
    ];
    let keys = made.each_ref().map(|it| it.0.as_str());
    for (key, text) in &made {
        let as_saved = format!("\u{feff}{}", key.trim().replace('\n', "\r\n"));
        for held in [&keys[..], &[&as_saved]] {
            assert_eq!(decrypt("a.yaml", text, held).unwrap(), "word: \"sesame\"\n");
        }
    }
    let (locked, text) = ssh_key("locked", "-t ed25519 -a 1 -N secret");
    let error = decrypt("a.yaml", &text, &[keys[0], &locked]).unwrap_err();
    assert!(
        error.contains("is for ssh-ed25519 ") && error.contains("has a passphrase"),
        "{error}"
    );
}

#[test]
fn what_sops_writes_for_awkward_files_opens() {
    let desk = Desk::new("awkward");
    let (key, recipient) = desk.age_key("key");
    let keys = format!("AGE-PLUGIN-YUBIKEY-1QQ\n{key}");
    let open = "open: [2024-01-02, 2024-01-02T03:04:05.5+01:00, 0x1f, 0o17, 1_000, .inf, -.inf, .nan, 1e3, -0.0, 1e-9, True, ~, '', yes, 1.10.0]\nword: sesame";
    for (name, plain, want) in [
        ("a.yaml", "{}", ""),
        ("a.yaml", "a: {}\nb: []\nc: ''\nd:\n", "c: \"\""),
        (
            "a.yaml",
            "word:\n  # first\n  - # second\n    a: sesame\n# last\n",
            "sesame",
        ),
        (
            "a.yaml",
            "base: &it {word: sesame}\ncopy: *it\nmerged: {<<: *it}",
            "merged",
        ),
        ("a.yaml", "---\n---\nword: sesame\n---\n", "sesame"),
        ("a.yaml", open, "sesame"),
        (
            "a.json",
            r#"{"open": [1e3, 12345678901234567890, -0.5, null], "word": "sesame"}"#,
            "sesame",
        ),
        (
            "a.env",
            "# why\nword=a=b # sesame\nempty=\n",
            "word=a=b # sesame",
        ),
    ] {
        let text = desk.encrypt(
            &format!("age: {recipient}, unencrypted_regex: ^open$"),
            name,
            plain,
        );
        let got = decrypt(name, &text, &[&keys]);
        let is_whole = |it: &String| it.contains(want) && !it.contains("ENC[");
        assert!(got.as_ref().is_ok_and(is_whole), "{text}\n{got:?}");
    }
}
