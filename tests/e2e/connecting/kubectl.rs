//! kubectl and Belay side by side. Both must be taken for the same user, and go the same way.
//!
//! No user here has any right, so the server's refusal tells who Belay was.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use self::Want::{Both, Neither, OnlyBelay};
use super::kit::{FAR_HOST, plugin, tls_fronts, token_of, with_openssl};
use super::tunnel::Tunnel;
use crate::support::Test;
use crate::support::process::{Call, Process};
use crate::support::user::User;

#[derive(Clone, Copy)]
enum Want<'a> {
    /// Connect, as this user.
    Both(&'a str),
    OnlyBelay(&'a str),
    /// Belay's error has these words.
    Neither(&'a str),
}

struct Bench {
    test: Test,
    robot: User,
    port: String,
    tunnel: Tunnel,
}

impl Bench {
    fn new() -> Self {
        let test = Test::new();
        test.kubectl(&["create", "serviceaccount", "robot"])
            .run()
            .succeeds();
        let robot = test.user_of("robot");
        let server = robot.config["clusters"][0]["cluster"]["server"].as_str();
        let port = server.unwrap().rsplit(':').next().unwrap().into();
        Self {
            test,
            robot,
            port,
            tunnel: Tunnel::start(),
        }
    }

    fn base64_of(&self, file: &str) -> String {
        BASE64_STANDARD.encode(std::fs::read(self.test.path(file)).unwrap())
    }

    /// The API without TLS or a login, as the robot.
    fn kubectl_proxy(&self, prefix: &str) -> (Process, u16) {
        let proxy = self.test.kubectl(&[
            "proxy",
            "--port=0",
            "--accept-hosts=.*",
            "--api-prefix",
            prefix,
        ]);
        let mut process = proxy.user(&self.robot).spawn();
        let banner = process.wait_for_line("Starting to serve on ");
        (process, banner.rsplit(':').next().unwrap().parse().unwrap())
    }

    /// `cluster` has changes to the robot's, and `user` replaces the robot unless it is null.
    /// `way` is what the proxy is asked for, if anything.
    fn differences(
        &self,
        name: &str,
        (cluster, user): (&Value, &Value),
        env: &[(&str, &str)],
        way: &str,
        want: Want,
    ) -> Option<String> {
        let mut config = self.robot.config.clone();
        config["contexts"][0]["user"] = "indented wrongly, and ignored".into();
        for (key, value) in cluster.as_object().into_iter().flatten() {
            config["clusters"][0]["cluster"][key] = value.clone();
        }
        if !user.is_null() {
            config["users"][0]["user"] = user.clone();
        }
        let file = self.test.write("config", config.to_string());
        let run = |call: Call| {
            let call = env
                .iter()
                .fold(call, |call, (name, value)| call.env(name, value));
            (
                call.env("KUBECONFIG", &file).run(),
                self.tunnel.take().join(", "),
            )
        };
        let (kubectl, kubectls_way) =
            run(self
                .test
                .kubectl(&["auth", "whoami", "-ojsonpath={.status.userInfo.username}"]));
        let (belay, belays_way) = run(self.test.belay(&["list"]));
        let is = |user: &str| {
            belay
                .stderr
                .contains(&format!("User \"{user}\" cannot list"))
        };
        let is_right = match want {
            Both(user) => kubectl.stdout == user && is(user),
            OnlyBelay(user) => kubectl.code != Some(0) && is(user),
            Neither(words) => {
                kubectl.code != Some(0)
                    && belay.stderr.contains(words)
                    && belay.stderr.contains("hint: ")
            }
        };
        let is_same_way =
            belays_way == way && (kubectls_way == way || matches!(want, OnlyBelay(_)));
        let has_leaked =
            belay.stderr.contains("hunter2") || belay.stderr.contains(token_of(&self.robot));
        (!is_right || !is_same_way || has_leaked || belay.code != Some(1)).then(|| {
            format!("## {name}\nkubectl by [{kubectls_way}]: {kubectl}\nbelay by [{belays_way}]: {belay}")
        })
    }
}

#[track_caller]
fn assert_none(differences: impl IntoIterator<Item = Option<String>>) {
    let all: Vec<_> = differences.into_iter().flatten().collect();
    assert!(all.is_empty(), "{}", all.join("\n"));
}

#[test]
fn users() {
    let bench = Bench::new();
    let (test, token, robot) = (&bench.test, token_of(&bench.robot), Both(&bench.robot.name));
    with_openssl(
        test,
        "issue v1 rsa:2048 ca -x509v1; issue p384 P-384 ca; issue p521 P-521 ca; issue ed ed25519 ca
        openssl x509 -in v1.crt -text | grep 'Version: 1'
        openssl pkey -in v1.key -traditional -out pkcs1.key
        { openssl ecparam -name secp521r1; openssl pkey -in p521.key -traditional; } >sec1.key
        { openssl x509 -in p384.crt -text; cat p384.key; } | sed 's/$/\\r/' >both.pem",
    );
    test.write("token", format!("{token}\n"));
    let files = |certificate: &str, key: &str| json!({"client-certificate": certificate, "client-key": key});
    let wrapped = |file| {
        let lines = bench.base64_of(file).into_bytes();
        let lines = lines
            .chunks(64)
            .map(|it| String::from_utf8_lossy(it) + "\n");
        String::from_iter(lines)
    };
    let with = |mut user: Value, more: Value| {
        user.as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        user
    };
    let exec = |key: &str, value: Value| {
        let mut user = plugin(test, "login", &format!(r#"give '"token": "{token}"'"#));
        user["exec"][key] = value;
        user
    };
    let (working, missing) = (
        exec("args", json!([])),
        exec("command", "no-such-login".into()),
    );
    let mut hinted = missing.clone();
    hinted["exec"]["installHint"] = "Ask for it at the desk".into();
    let empty = json!({
        "token": "", "tokenFile": "", "username": "", "password": "", "as": "", "as-groups": null,
        "client-certificate": "", "client-certificate-data": "", "client-key": "", "client-key-data": "",
    });
    let admin = test.admin().config["users"][0]["user"].clone();
    let acting = json!({"as": "guest", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"a.test/why": ["c"]}});
    #[rustfmt::skip]
    let cases = [
        ("X.509 version 1", files("v1.crt", "v1.key"), Both("v1")),
        ("a PKCS #1 key", files("v1.crt", "pkcs1.key"), Both("v1")),
        ("P-521", files("p521.crt", "p521.key"), Both("p521")),
        ("P-521 after its parameters", files("p521.crt", "sec1.key"), Both("p521")),
        ("Ed25519", files("ed.crt", "ed.key"), Both("ed")),
        ("one file with text and CRLF", files("both.pem", "both.pem"), Both("p384")),
        ("another's key", files("p384.crt", "ed.key"), Neither("not that of the client certificate")),
        ("no key", files("ed.crt", ""), Neither("no `client-key`")),
        ("wrapped base64", json!({"client-certificate-data": wrapped("ed.crt"), "client-key-data": wrapped("ed.key")}), Both("ed")),
        ("a token file with a newline", json!({"tokenFile": "token"}), robot),
        ("a token file and a stale token", json!({"tokenFile": "token", "token": "hunter2"}), robot),
        ("a token file that is missing", json!({"tokenFile": "gone"}), Neither("`tokenFile`")),
        ("a token with a newline", json!({"token": format!("{token}\n")}), OnlyBelay(&bench.robot.name)),
        ("a token of two lines", json!({"token": "hunter2\nx"}), Neither("no token may have")),
        ("a wrong token", json!({"token": "hunter2"}), Neither("Unauthorized (from https://127.0.0.1:")),
        ("empty fields and a token", with(empty.clone(), json!({"token": token})), robot),
        ("empty fields and a plugin", with(empty, working), robot),
        ("a token before a plugin", with(missing.clone(), json!({"token": token})), robot),
        ("a certificate before a plugin", with(missing.clone(), files("ed.crt", "ed.key")), Both("ed")),
        ("a plugin beside the kubeconfig", exec("command", "./login".into()), robot),
        ("a plugin's certificate", plugin(test, "certify", "give \"$(pair v1)\""), Both("v1")),
        ("a missing plugin", missing, Neither("`no-such-login` is not installed")),
        ("its install hint", hinted, Neither("Ask for it at the desk")),
        ("a plugin without its terminal", exec("interactiveMode", "Always".into()), Neither("needs a terminal")),
        ("impersonation", with(admin, acting), Both("guest")),
        ("a retired provider", json!({"auth-provider": {"name": "gcp"}}), Neither("gke-gcloud-auth-plugin")),
    ];
    assert_none(
        cases.map(|(name, user, want)| {
            bench.differences(name, (&Value::Null, &user), &[], "", want)
        }),
    );
}

#[test]
fn servers() {
    let bench = Bench::new();
    let (test, port, robot) = (&bench.test, &bench.port, Both(&bench.robot.name));
    with_openssl(
        test,
        r#"issue root P-521 self "${authority[@]}"; issue p521 P-521 root "${serving[@]}" -sha512
        issue leaf P-256 root "${serving[@]}"; issue old P-256 self -x509v1
        issue own P-256 self "${serving[@]}" "${authority[@]}"
        issue expired P-256 self "${serving[@]}" "${authority[@]}" -not_before 20200101000000Z -not_after 20200102000000Z
        cat root.crt "$CLUSTER/ca.crt" >bundle.crt"#,
    );
    let ((_plain, plain), (_below, below)) =
        (bench.kubectl_proxy("/"), bench.kubectl_proxy("/k8s/c-1/"));
    let (_fronts, urls) = tls_fronts(
        test,
        &["p521", "leaf", "old", "own", "expired"].map(|it| (it, plain)),
    );
    let trusting = |front: &str, file: &str| json!({"server": urls[front], "certificate-authority-data": bench.base64_of(file)});
    let at = |server: String| json!({"server": server});
    let empty = json!({"certificate-authority": "", "proxy-url": "", "tls-server-name": "", "extensions": null});
    let untrusted = Neither("`certificate-authority`");
    #[rustfmt::skip]
    let cases = [
        ("empty fields", empty, robot),
        ("a last slash", at(format!("https://localhost:{port}/")), robot),
        ("a path, as Rancher has", at(format!("http://127.0.0.1:{below}/k8s/c-1")), robot),
        ("no scheme", at(format!("127.0.0.1:{plain}")), robot),
        ("no scheme, and TLS", at(format!("127.0.0.1:{port}")), Neither("https://")),
        ("a bundle in a file", json!({"certificate-authority": "bundle.crt", "certificate-authority-data": ""}), robot),
        ("another name", json!({"tls-server-name": "other.test"}), untrusted),
        ("no authority", json!({"certificate-authority-data": ""}), untrusted),
        ("an empty file of authorities", json!({"certificate-authority": "/dev/null", "certificate-authority-data": ""}), Neither("trusted authority")),
        ("an authority that is not PEM", json!({"certificate-authority-data": "YQ=="}), Neither("no PEM certificate")),
        ("P-521", trusting("p521", "root.crt"), robot),
        ("P-521 with SHA-256", trusting("leaf", "root.crt"), robot),
        ("the server's own certificate", trusting("leaf", "leaf.crt"), robot),
        ("a sibling's certificate", trusting("leaf", "p521.crt"), untrusted),
        ("self-signed", trusting("own", "own.crt"), robot),
        ("self-signed by another", trusting("own", "root.crt"), untrusted),
        ("self-signed for another name", json!({"server": urls["own"], "certificate-authority-data": bench.base64_of("own.crt"), "tls-server-name": "other.test"}), untrusted),
        ("self-signed and expired", trusting("expired", "expired.crt"), Neither("expired")),
        ("unchecked", json!({"server": urls["old"], "certificate-authority-data": "", "insecure-skip-tls-verify": true}), robot),
    ];
    let check = |name, cluster: &Value, user: &Value, env: &[_]| {
        bench.differences(name, (cluster, user), env, "", robot)
    };
    let wrong = json!({"token": "hunter2"});
    assert_none([
        check(
            "no token in the clear",
            &at(format!("http://127.0.0.1:{plain}")),
            &wrong,
            &[],
        ),
        check(
            "the system's authorities",
            &json!({"certificate-authority-data": ""}),
            &Value::Null,
            &[("SSL_CERT_FILE", "bundle.crt")],
        ),
        check(
            "HTTP/1.1",
            &Value::Null,
            &Value::Null,
            &[("DISABLE_HTTP2", "1")],
        ),
    ]);
    assert_none(cases.map(|(name, cluster, want)| {
        bench.differences(name, (&cluster, &Value::Null), &[], "", want)
    }));
}

#[test]
fn proxies() {
    let bench = Bench::new();
    let (test, port, robot) = (&bench.test, &bench.port, Both(&bench.robot.name));
    with_openssl(
        test,
        r#"issue secure P-256 ca -addext subjectAltName=IP:127.0.0.1,DNS:localhost"#,
    );
    let (_front, urls) = tls_fronts(test, &[("secure", bench.tunnel.port)]);
    let (_plain, plain) = bench.kubectl_proxy("/");
    let bare = &*format!("127.0.0.1:{}", bench.tunnel.port);
    let [http, socks, with_login, socks_with_login] = [
        "http://",
        "socks5://",
        "http://me:hunter2%40@",
        "socks5://me:hunter2%40@",
    ]
    .map(|it| format!("{it}{bare}"));
    let at = |host: &str| json!({"server": format!("https://{host}:{port}"), "tls-server-name": "localhost"});
    // 0.0.0.0 leads to this machine, but does not count as loopback.
    let (far, near, own) = (at(FAR_HOST), at("0.0.0.0"), at("127.0.0.1"));
    let named = |mut cluster: Value, proxy: &str| {
        cluster["proxy-url"] = proxy.into();
        cluster
    };
    let clear = json!({"server": format!("http://{FAR_HOST}:{plain}")});
    let (its_port, lost) = (
        format!("0.0.0.0:{port}"),
        Neither("cannot reach the cluster at"),
    );
    let but = |list| vec![("HTTPS_PROXY", &*http), ("NO_PROXY", list)];
    #[rustfmt::skip]
    let cases = [
        ("the variable", far.clone(), but(""), "connect FAR", robot),
        ("in lower case, without a scheme", far.clone(), vec![("https_proxy", bare)], "connect FAR", robot),
        ("with a login", far.clone(), vec![("HTTPS_PROXY", &*with_login)], "connect FAR me:hunter2@", robot),
        ("SOCKS5", far.clone(), vec![("HTTPS_PROXY", &*socks)], "socks FAR", robot),
        ("SOCKS5 with a login", named(far.clone(), &socks_with_login), vec![], "socks FAR me:hunter2@", robot),
        ("over TLS", named(far.clone(), urls["secure"].as_str().unwrap()), vec![], "connect FAR", robot),
        ("plain HTTP", clear, vec![("HTTP_PROXY", &*with_login)], "forward FAR me:hunter2@", robot),
        ("variables for something else", near.clone(), vec![("HTTP_PROXY", bare), ("ALL_PROXY", bare)], "", robot),
        ("loopback", own.clone(), but(""), "", robot),
        ("loopback by proxy-url", named(own, &http), vec![], "connect 127.0.0.1", robot),
        ("proxy-url and NO_PROXY", named(far.clone(), &socks), but("*"), "socks FAR", robot),
        ("a parent domain", far.clone(), but("corp.test"), "", lost),
        ("a wildcard", far.clone(), but("*.test"), "", lost),
        ("a like ending", far.clone(), but("orp.test"), "connect FAR", robot),
        ("a range, and a trailing comma", near.clone(), but("a.test, 0.0.0.0/8,"), "", robot),
        ("its port", near.clone(), but(&its_port), "", robot),
        ("another port", near, but("0.0.0.0:1"), "connect 0.0.0.0", robot),
        ("a proxy that is down", named(far.clone(), "http://me:hunter2@127.0.0.1:1"), vec![], "", Neither("through the proxy http://127.0.0.1:1")),
        ("a proxy of no known kind", named(far, "htp://me:hunter2@127.0.0.1:1"), vec![], "", Neither("`proxy-url` is not")),
    ];
    assert_none(cases.map(|(name, cluster, env, way, want)| {
        bench.differences(
            name,
            (&cluster, &Value::Null),
            &env,
            &way.replace("FAR", FAR_HOST),
            want,
        )
    }));
}
