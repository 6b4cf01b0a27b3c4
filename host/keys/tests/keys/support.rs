use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use belay_fetch::Network;
use belay_keys::{Answer, Holder, Keyring};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub type Pairs<'a> = &'a [(&'a str, &'a str)];

/// A home directory.
pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    pub fn write(&self, name: &str, text: &str) -> String {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        self.path(name)
    }

    pub fn program(&self, name: &str, script: &str) {
        // Written by a child, as a file that this process has had open may be too busy to run.
        self.write("script", &format!("#!/bin/sh\n{script}\n"));
        self.run(&format!("mkdir -p bin; cp script bin/{name}"));
        let mode = PermissionsExt::from_mode(0o755);
        std::fs::set_permissions(self.path(&format!("bin/{name}")), mode).unwrap();
    }

    fn variables(&self) -> [(String, String); 2] {
        let path = format!("{}:{}", self.path("bin"), std::env::var("PATH").unwrap());
        [("HOME".into(), self.path("")), ("PATH".into(), path)]
    }

    pub fn run(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        let shell = shell.args(["-ec", script]).current_dir(&self.0);
        let output = shell.env_clear().envs(self.variables()).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{script}: {said}");
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    /// The first master key of a file that the `sops` command has encrypted.
    pub fn seal(&self, kind: &str, command: &str) -> Value {
        self.write("a.json", r#"{"a": "b"}"#);
        let file: Value = serde_json::from_str(&self.run(&format!("{command} a.json"))).unwrap();
        let mut fields = file["sops"][kind][0].clone();
        let context = fields.as_object_mut().unwrap().remove("context");
        json!({"kind": kind, "fields": fields, "context": context.unwrap_or(json!({}))})
    }

    /// The command line of this desk's owner.
    pub fn user(&self, variables: Pairs, given: Pairs) -> Keyring {
        let variables = variables
            .iter()
            .map(|&(name, value)| (name.into(), value.into()));
        let user = Holder::user(self.variables().into_iter().chain(variables));
        keyring(given, Some(user.into()), Network::default())
    }
}

pub fn keyring(given: Pairs, user: Option<Arc<Holder>>, network: Network) -> Keyring {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    let _inside = RUNTIME.enter();
    let given = given.iter().map(|&(name, text)| (name.into(), text.into()));
    Keyring::new(given.collect(), user.map(|it| || it), network)
}

/// An App with this Secret, in an operator that may reach loopback.
pub fn app(secret: Pairs) -> Keyring {
    keyring(secret, None, Network::default())
}

pub fn ask(keyring: &Keyring, call: &str, key: &Value) -> Answer {
    (keyring.call(call, &key.to_string(), Duration::from_secs(60))).unwrap()
}

#[track_caller]
pub fn opens(keyring: &Keyring, key: &Value) -> Vec<u8> {
    let answer = ask(keyring, "sops.open", key);
    assert_eq!(answer.key.len(), 32, "{:?}", answer.problems);
    answer.key
}

#[track_caller]
pub fn refuses(keyring: &Keyring, key: &Value, wanted: &[&str]) {
    let answer = ask(keyring, "sops.open", key);
    let said = answer.problems.join("; ");
    assert!(
        answer.key.is_empty() && wanted.iter().all(|it| said.contains(it)),
        "{said}"
    );
}

/// `key` with another value in one field.
pub fn with(key: &Value, field: &str, value: &str) -> Value {
    let mut key = key.clone();
    key["fields"][field] = value.into();
    key
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Seen {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn form(&self) -> BTreeMap<String, String> {
        form_urlencoded::parse(self.body.as_bytes())
            .into_owned()
            .collect()
    }
}

pub struct StandIn {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl StandIn {
    /// `answer` gives a status, which headers may follow, and a body.
    pub fn new(mut answer: impl FnMut(&Seen) -> (String, String) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let request = read(BufReader::new(&stream));
                let (status, body) = answer(&request);
                log.lock().unwrap().push(request);
                let length = body.len();
                let _ = write!(
                    stream,
                    "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
                );
            }
        });
        Self { url, seen }
    }

    /// The requests since this was last asked.
    pub fn take(&self) -> Vec<Seen> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

fn read(mut stream: impl BufRead) -> Seen {
    let mut lines = stream
        .by_ref()
        .lines()
        .map(Result::unwrap)
        .take_while(|it| !it.is_empty());
    let path = lines.next().unwrap().split(' ').nth(1).unwrap().into();
    let header = |line: String| {
        line.split_once(": ")
            .map(|it| (it.0.to_lowercase(), it.1.into()))
    };
    let headers: BTreeMap<String, String> = lines.filter_map(header).collect();
    let length = headers
        .get("content-length")
        .map_or(0, |it| it.parse().unwrap());
    let mut body = String::new();
    Read::take(stream, length)
        .read_to_string(&mut body)
        .unwrap();
    Seen {
        path,
        headers,
        body,
    }
}

pub fn ok(body: Value) -> (String, String) {
    ("200 OK".into(), body.to_string())
}
