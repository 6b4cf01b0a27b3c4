//! Runs the operator as a process, with no rights but those that `operator install` gives it.
//!
//! On the shared cluster it serves only the test's namespaces, so operators of many tests can run at once.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::process::{Process, Signal};
use super::run::Run;
use super::user::{User, rule};
use super::{Test, eventually, eventually_some};

/// A replica, which is killed when dropped.
pub struct Operator {
    pub process: Process,
    /// `127.0.0.1:PORT`, of its metrics and probes.
    pub address: String,
}

/// The operator's CRDs, account and roles, without its Deployment.
pub struct Installation<'a> {
    test: &'a Test,
    flags: Vec<String>,
    pub user: User,
}

/// Whether it is a role that changes `view` or `edit` for every test of the cluster.
pub fn is_aggregated(object: &Value) -> bool {
    (object["metadata"]["labels"].to_string()).contains("aggregate-to")
}

impl Test {
    /// An operator for the test's namespace that syncs as often as an App asks. `flags` are those
    /// that `install` and `run` share, such as `--carvel`, `--config FILE` or further `--namespaces`.
    pub fn operator(&self, flags: &[&str]) -> Operator {
        self.install_operator(flags).start()
    }

    pub fn install_operator(&self, flags: &[&str]) -> Installation<'_> {
        let mut flags: Vec<_> = flags.iter().map(|flag| (*flag).to_owned()).collect();
        flags.push(format!("--namespaces={}", self.namespace));
        if !flags.iter().any(|flag| flag.starts_with("--config")) {
            self.write("operator.yaml", "minimumSyncPeriod: 1s\n");
            flags.push("--config=operator.yaml".into());
        }
        let config = flags.iter().find_map(|it| it.strip_prefix("--config="));
        self.allow_loopback(config.expect("the configuration is given as --config=FILE"));
        let mut objects = self.operator_manifests(&flags);
        let unneeded = ["Deployment", "Namespace", "Service"];
        objects.retain(|it| !unneeded.iter().any(|kind| it["kind"] == *kind) && !is_aggregated(it));
        self.apply_operator(objects);
        let user = self.user_of("belay-operator");
        eventually("the operator's role is in force", || {
            let probe = self.kubectl(&["auth", "can-i", "watch", "apps.belay.dev"]);
            probe.user(&user).run().code == Some(0)
        });
        Installation {
            test: self,
            flags,
            user,
        }
    }

    /// A test's servers are there. A configuration with `addresses` of its own is left alone.
    fn allow_loopback(&self, config: &str) {
        let text = std::fs::read_to_string(self.path(config)).expect("the test's own file");
        let addresses = json!({"allow": ["127.0.0.1", "::1"]});
        match serde_json::from_str::<Value>(&text) {
            _ if text.contains("addresses") => {}
            Ok(mut json) => {
                json["addresses"] = addresses;
                self.write(config, json.to_string());
            }
            Err(_) => drop(self.write(config, format!("{text}\naddresses: {addresses}\n"))),
        }
    }

    /// Prints what `operator install` would deploy into the test's namespace.
    pub fn print_operator(&self, image: &str) -> super::process::Call {
        static VERSION: std::sync::OnceLock<Value> = std::sync::OnceLock::new();
        let ask = || self.kubectl(&["get", "--raw=/version"]).run().succeeds();
        let version = VERSION.get_or_init(|| ask().json())["gitVersion"].as_str();
        self.belay(&["operator", "install", "--print", "--json", "--image", image])
            .args(["-n", &self.namespace])
            .args(["--kube-version", version.expect("the server has a version")])
    }

    pub fn operator_manifests(&self, flags: &[String]) -> Vec<Value> {
        let print = self.print_operator(super::manifests::IMAGE);
        let print = print.args(flags).run().succeeds();
        print.json_lines()
    }

    /// Applies them; the CRDs, which all tests share, only once for each cluster.
    pub fn apply_operator(&self, objects: Vec<Value>) {
        static APPLIED: Mutex<Vec<(std::path::PathBuf, Value)>> = Mutex::new(Vec::new());
        let (mut definitions, rest): (Vec<_>, Vec<_>) =
            (objects.into_iter()).partition(|it| it["kind"] == "CustomResourceDefinition");
        let key = |it: &Value| (self.cluster().dir().into(), it["metadata"]["name"].clone());
        let mut applied = APPLIED.lock().unwrap_or_else(|poison| poison.into_inner());
        definitions.retain(|it| !applied.contains(&key(it)));
        if !definitions.is_empty() {
            self.apply(&definitions);
            let wait = self.kubectl(&["wait", "--for=condition=Established", "-f", "-"]);
            let wait = wait.stdin(super::manifests::yaml(&definitions));
            wait.run().succeeds();
            applied.extend(definitions.iter().map(key));
        }
        drop(applied);
        for object in &rest {
            if let (Some(kind @ ("ClusterRole" | "ClusterRoleBinding")), Some(name)) =
                (object["kind"].as_str(), object["metadata"]["name"].as_str())
            {
                self.delete_afterwards(&format!("{kind}/{name}"));
            }
        }
        self.apply(&rest);
    }

    /// The ServiceAccount `deployer`, which may do anything in the test's namespace.
    pub fn deployer(&self) -> User {
        self.user("deployer", &[rule("*", "*", "*")])
    }

    /// Waits until `object`, as `kind/name`, has this condition as true for its current spec.
    #[track_caller]
    pub fn await_condition(&self, object: &str, condition: &str) -> Value {
        let mut last = Value::Null;
        eventually_some(&format!("{object} is {condition}"), || {
            let found = self.get(object);
            let status = &found["status"];
            if std::mem::replace(&mut last, status["conditions"][0].clone())
                != status["conditions"][0]
            {
                println!("{object}: {last}");
            }
            let holds = |it: &Value| it["type"] == condition && it["status"] == json!("True");
            let is_current = status["observedGeneration"] == found["metadata"]["generation"];
            (is_current && status["conditions"].as_array()?.iter().any(holds)).then_some(found)
        })
    }
}

impl Installation<'_> {
    /// Starts a replica, and returns once it serves.
    pub fn start(&self) -> Operator {
        let run = (self.test).belay(&["operator", "run", "--listen=127.0.0.1:0"]);
        let mut process = run.args(&self.flags).user(&self.user).spawn();
        let line: Value =
            serde_json::from_str(&process.wait_for_line("\"serving\"")).expect("the log is JSON");
        Operator {
            process,
            address: line["address"].as_str().unwrap_or_default().into(),
        }
    }
}

/// The whole answer of the replica at `address`, from its status line on.
pub fn page(address: &str, path: &str) -> String {
    let (mut answer, request) = (String::new(), format!("GET {path} HTTP/1.0\r\n\r\n"));
    let mut server = TcpStream::connect(address).expect("the operator listens");
    (server.write_all(request.as_bytes()))
        .and_then(|()| server.read_to_string(&mut answer))
        .expect("the operator answers");
    answer
}

impl Operator {
    pub fn get(&self, path: &str) -> String {
        page(&self.address, path)
    }

    /// The sum of the series of a metric whose labels contain `labels`.
    pub fn metric(&self, name: &str, labels: &str) -> f64 {
        let page = self.get("/metrics");
        let series = page.lines().filter_map(|line| line.strip_prefix(name));
        let series = series.filter(|rest| rest.starts_with(['{', ' ']) && rest.contains(labels));
        series
            .filter_map(|rest| rest.rsplit(' ').next()?.parse::<f64>().ok())
            .sum()
    }

    /// Shuts it down in good order. The result has its log.
    #[track_caller]
    pub fn stop(mut self) -> Run {
        self.process.signal(Signal::Term);
        self.process.finish().succeeds()
    }
}
