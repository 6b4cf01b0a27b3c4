//! Fetches from OpenSSH.

use std::process::{Command, Stdio};

use crate::support::*;

#[tokio::test]
async fn servers_with_few_algorithms_are_reached() {
    let cases = [
        (
            "ecdsa",
            "KexAlgorithms ecdh-sha2-nistp384\nCiphers aes128-gcm@openssh.com",
            "a=one",
        ),
        (
            "rsa -b 2048",
            "KexAlgorithms diffie-hellman-group-exchange-sha256\nHostKeyAlgorithms rsa-sha2-256\n\
             Ciphers aes256-ctr\nMACs hmac-sha2-256",
            "a=one",
        ),
        (
            "ed25519",
            "KexAlgorithms diffie-hellman-group14-sha256",
            "a=one",
        ),
        (
            "ed25519",
            "KexAlgorithms diffie-hellman-group1-sha1",
            "offers only diffie-hellman-group1-sha1",
        ),
    ];
    for (kind, config, want) in cases {
        let world = World::new();
        let (commit, (port, known)) = (world.sh("commit repo a one"), world.serve_ssh(kind));
        world.write("sshd_config", config);
        let source = at(&world.ssh_url(port, "repo"), &commit, "");
        assert_has(
            &world.fetch(&source, &world.with_key("id", &known)).await,
            want,
        );
    }
}

#[tokio::test]
async fn both_ends_must_show_a_known_key() {
    let world = World::new();
    let commit = world.sh("commit repo a one; ssh-keygen -q -t ed25519 -N '' -f stranger");
    let (port, known) = world.serve_ssh("ed25519");
    let pattern = known.replace("[127.0.0.1]", "*.test,[127.0.0.?]") + "* ssh-future AAAA\r\n";
    let another = format!("* {}", world.read("stranger.pub"));
    for (key, known, repository, want) in [
        ("id", &*pattern, "repo", "a=one"),
        ("id", &known, "it's", "it's' does not appear"),
        ("stranger", &known, "repo", "accepted no SSH key"),
        ("id", &another, "repo", "is not the one in known_hosts"),
        (
            "id",
            "",
            "repo",
            &format!("ssh-keyscan -p {port} 127.0.0.1"),
        ),
    ] {
        let source = at(&world.ssh_url(port, repository), &commit, "");
        assert_has(
            &world.fetch(&source, &world.with_key(key, known)).await,
            want,
        );
    }
}

#[tokio::test]
async fn an_old_commit_comes_in_either_version_of_the_protocol() {
    let world = World::new();
    let commit = world.sh("commit repo app/a old; cd repo; git config uploadpack.allowFilter true
        commit . app/a new >/dev/null; for n in $(seq 20); do git commit -q --allow-empty -m $n; done");
    for config in ["", "AcceptEnv GIT_PROTOCOL"] {
        let (port, known) = world.serve_ssh("ed25519");
        world.write("sshd_config", config);
        let (url, key) = (world.ssh_url(port, "repo"), world.with_key("id", &known));
        assert_eq!(world.fetch(&at(&url, &commit, "app"), &key).await, "a=old");
        assert_eq!(world.fetch(&at(&url, "main", "app"), &key).await, "a=new");
        let wrong = "1".repeat(40);
        assert_has(
            &world.fetch(&at(&url, &wrong, ""), &key).await,
            "no branch, tag or commit",
        );
    }
}

#[tokio::test]
async fn a_given_key_does_not_follow_a_submodule_to_another_server() {
    let world = World::new();
    world.sh("commit lib a lib; commit repo a own");
    let ((port, known), (other, also)) = (world.serve_ssh("ed25519"), world.serve_ssh("ed25519"));
    crate::parts::link(&world, "repo", "near", "../lib", "lib");
    crate::parts::link(&world, "repo", "far", &world.ssh_url(other, "lib"), "lib");
    let (url, key) = (
        world.ssh_url(port, "repo"),
        world.with_key("id", &(known + &also)),
    );
    assert_eq!(world.fetch(&at(&url, "", "near"), &key).await, "a=lib");
    assert_has(
        &world.fetch(&at(&url, "", "far"), &key).await,
        "there is none",
    );
}

#[tokio::test]
async fn the_users_configuration_names_servers_keys_and_jump_hosts() {
    let world = World::new();
    let commit = world.sh("commit repo a one; mkdir .ssh");
    let ((port, known), (jump, also)) = (world.serve_ssh("ed25519"), world.serve_ssh("ed25519"));
    let (user, home) = (world.sh("id -un"), world.sh("pwd"));
    let mut agent = Command::new("ssh-agent");
    agent.args(["-D", "-a"]).arg(world.path("agent"));
    let _agent = Process(agent.stdout(Stdio::null()).spawn().unwrap());
    world.sh("until test -S agent; do sleep 0.05; done; SSH_AUTH_SOCK=agent ssh-add id");
    world.write("known", &(known + &also));
    world.write(".ssh/more", &format!("Host gate\nPort {jump}\n"));
    let config = format!(
        "Include {home}/.ssh/more
         Host jumped\n ProxyJump gate
         Host piped\n ProxyCommand ssh -F {home}/.ssh/config -i {home}/id -W %h:%p gate
         Host agent\n IdentityAgent {home}/agent
         Host circle\n ProxyJump circle2\nHost circle2\n ProxyJump circle
         Host * !agent\n IdentityFile ~/id
         Host *\n HostName 127.0.0.1\n Port {port}\n User {user}
           UserKnownHostsFile {home}/known\n IdentityFile {home}/none\n LogLevel quiet"
    );
    world.write(".ssh/config", &config);
    let logins = || world.read("sshd.log").matches("Accepted publickey").count();
    let mut before = 0;
    for (host, count) in [("direct", 1), ("jumped", 2), ("piped", 2), ("agent", 1)] {
        let source = at(&format!("{host}:{home}/repo"), &commit, "");
        assert_eq!(
            world.fetch(&source, &world.as_user()).await,
            "a=one",
            "{host}"
        );
        assert_eq!(logins() - before, count, "{host}");
        before += count;
    }
    let source = at("circle:repo", "", "");
    assert_has(
        &world.fetch(&source, &world.as_user()).await,
        "too many jump hosts",
    );
}

#[tokio::test]
async fn the_users_configuration_decides_which_host_keys_count() {
    let world = World::new();
    let (port, known) = world.serve_ssh("ed25519");
    let commit = world.sh("commit repo a one; mkdir .ssh; ssh-keygen -qk -f krl id.pub");
    let (home, source) = (
        world.sh("pwd"),
        at(&world.ssh_url(port, "repo"), &commit, ""),
    );
    let portless = format!("127.0.0.1 {}", world.read("host.pub"));
    let overruled = format!("{portless}[127.0.0.1]:{port} {}", world.read("id.pub"));
    for (line, known, want) in [
        ("RevokedHostKeys HOME/id.pub", &known, "a=one"),
        ("RevokedHostKeys HOME/host.pub", &known, "key as revoked"),
        ("RevokedHostKeys HOME/krl", &known, "a KRL is not supported"),
        (
            "RevokedHostKeys HOME/none",
            &known,
            "cannot read ssh's RevokedHostKeys",
        ),
        ("Bogus x", &known, "Bad configuration option: bogus"),
        ("", &overruled, "is not the one in known_hosts"),
        ("", &portless, "a=one"),
    ] {
        let config = format!("IdentityFile ~/id\nUserKnownHostsFile HOME/known\n{line}\n");
        world.write(".ssh/config", &config.replace("HOME", &home));
        world.write("known", known);
        assert_has(&world.fetch(&source, &world.as_user()).await, want);
    }
}
