//! Apps from git over SSH and HTTPS.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};

use super::*;
use crate::support::process::search_path;
use crate::support::repository;

fn sh(t: &Test, script: &str) -> String {
    let run = t.call("sh").args(["-ec", script]).run();
    run.succeeds().stdout.trim().into()
}

fn read(t: &Test, name: &str) -> String {
    std::fs::read_to_string(t.path(name)).expect("the test's own file")
}

/// OpenSSH as in FIPS mode, which takes the key `id`. Returns its port.
fn serve_ssh(t: &Test) -> u16 {
    sh(
        t,
        "for key in host id; do ssh-keygen -q -t ecdsa -N '' -f $key; done; cp id.pub authorized_keys",
    );
    t.write(
        "sshd_config",
        "KexAlgorithms ecdh-sha2-nistp256\nCiphers aes256-ctr",
    );
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
    let (port, directory) = (
        listener.local_addr().expect("it is bound").port(),
        t.path(""),
    );
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let mut sshd = Command::new(repository("tests/servers/sshd"));
            sshd.arg(&directory).env("PATH", search_path());
            sshd.stdin(OwnedFd::from(client.try_clone().expect("a socket")));
            sshd.stdout(OwnedFd::from(client));
            std::thread::spawn(move || sshd.status());
        }
    });
    port
}

#[test]
fn over_ssh_only_signed_commits_are_deployed() {
    let (t, operator) = started(&[]);
    let port = serve_ssh(&t);
    let release = |value| {
        t.write("repo/app.yaml", yaml(&[valued("shop", value)]));
        t.commit("repo")
    };
    let sign = || {
        let key = format!("user.signingKey={}", t.path("id").display());
        let amend = [
            "-c",
            "gpg.format=ssh",
            "-c",
            &key,
            "commit",
            "-qS",
            "--amend",
            "--no-edit",
        ];
        t.git("repo", &amend).run().succeeds();
    };
    release("first");
    sign();
    let known = format!("[127.0.0.1]:{port} {}", read(&t, "host.pub"));
    let url = format!(
        "ssh://{}@127.0.0.1:{port}{}",
        sh(&t, "id -un"),
        t.path("repo").display()
    );
    let verification = json!({"publicKeysSecretRef": {"name": "signers"}});
    let source = json!({"url": url, "secretRef": {"name": "key"}, "verification": verification});
    t.apply(&[
        secret(
            "key",
            &[
                ("ssh-privatekey", &read(&t, "id")),
                ("ssh-knownhosts", &known),
            ],
        ),
        secret("signers", &[("me.pub", &read(&t, "id.pub"))]),
        app_from("shop", json!({"git": source})).set("/spec/syncPeriod", "1s"),
    ]);
    await_value(&t, "shop", "first");

    let unsigned = release("second");
    await_reason(
        &t,
        "shop",
        "FetchFailed",
        &format!("{unsigned} is not signed; sign it"),
    );
    assert_eq!(t.get("configmap/shop")["data"]["value"], "first");
    sign();
    await_value(&t, "shop", "second");
    abandon(&t, operator);

    // The command line finds the key and the server in the user's own files.
    t.write("me/.ssh/known_hosts", known);
    t.write(
        "me/.ssh/config",
        format!("IdentityFile {}", t.path("id").display()),
    );
    let render = |signers| {
        let render = t.belay(&["render", "-f", &url, "--git-signers", signers]);
        render.env("HOME", t.path("me")).run()
    };
    assert!(render("id.pub").succeeds().stdout.contains("second"));
    render("host.pub")
        .fails()
        .stderr_has("which is not trusted");
}

#[test]
fn over_https_apps_share_their_polls_and_get_submodules() {
    let t = Test::new();
    t.deployer();
    sh(
        &t,
        "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=authority -keyout ca.key -out ca.pem
        $new -subj /CN=git -keyout git.key -out git.pem -CA ca.pem -CAkey ca.key \\
          -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE
        openssl genrsa -out app.key 2048; openssl rsa -in app.key -pubout -out app.pub",
    );
    let mut server = Command::new(repository("tests/servers/git-http"));
    server
        .args(["", "git.pem", "git.key"].map(|it| t.path(it)))
        .env("PATH", search_path());
    server
        .stdin(Stdio::piped())
        .stdout(std::fs::File::create(t.path("port")).unwrap());
    let mut server = server.spawn().unwrap();
    eventually("it listens", || read(&t, "port").ends_with('\n'));
    t.write("logins", "robot:open-sesame\nx-access-token:minted");
    let url = format!("https://org@127.0.0.1:{}/repo", read(&t, "port").trim());

    t.write("lib/map.yaml", yaml(&[map("lib")]));
    t.commit("lib");
    let names = ["a", "b", "c", "d"];
    let release = |value| {
        for name in names {
            t.write(
                &format!("repo/{name}/app.yaml"),
                yaml(&[valued(name, value)]),
            );
        }
        t.commit("repo")
    };
    release("first");
    for path in ["a/lib", "b/lib"] {
        let add = [
            "-c",
            "protocol.file.allow=always",
            "submodule",
            "-q",
            "add",
            "../lib",
            path,
        ];
        t.git("repo", &add).run().succeeds();
    }
    t.commit("repo");
    t.write(
        "trust.yaml",
        json!({"caCerts": read(&t, "ca.pem"), "minimumSyncPeriod": "1s"}).to_string(),
    );
    let operator = t.operator(&["--config=trust.yaml"]);
    let github = [
        ("githubAppID", "7\n"),
        ("githubAppPrivateKey", &read(&t, "app.key")),
    ];
    t.apply(&[
        secret(
            "login",
            &[("username", "robot"), ("password", "open-sesame")],
        ),
        secret("github", &github),
    ]);
    t.apply(&names.map(|name| {
        let login = if name == "d" { "github" } else { "login" };
        let git = json!({"url": url, "subPath": name, "secretRef": {"name": login}});
        let mut sources = vec![json!({"git": git, "path": "."})];
        if name == "b" {
            let paths = json!({"map.yaml": yaml(&[map("in-its-place")])});
            sources.push(json!({"inline": {"paths": paths}, "path": "lib"}));
        }
        app(name, &[])
            .set("/spec/fetch", sources)
            .set("/spec/syncPeriod", "1s")
    }));
    for name in names {
        await_ready(&t, name);
    }
    assert!(t.exists("configmap/lib") && t.exists("configmap/in-its-place"));

    // `d` has a login of its own, so its polls count the periods.
    t.write("requests.log", "");
    let polls = |login| read(&t, "requests.log").matches(login).count();
    eventually("it has polled again and again", || polls("minted") >= 4);
    let (shared, alone) = (polls("robot"), polls("minted"));
    assert!(shared <= 2 * alone, "{}", read(&t, "requests.log"));
    release("second");
    names
        .iter()
        .for_each(|name| await_value(&t, name, "second"));
    abandon(&t, operator)
        .never_says("open-sesame")
        .never_says("minted");
    server.wait().unwrap();
}
