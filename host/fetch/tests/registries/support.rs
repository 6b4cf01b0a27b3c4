//! Stand-ins that note what they are asked, and a real registry.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use belay_fetch::oci::{Anonymous, Blob, Client, Digest};
use belay_fetch::{Cache, Credentials, Error, Fetcher, Location, LocationKind, MemoryCache};
use serde_json::{Value, json};

use crate::http::{Request, Server, respond};

pub const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

/// A status, a header's whole line or nothing, and the body.
pub type Answer = (u16, String, Vec<u8>);

pub struct StandIn {
    pub host: String,
    seen: Arc<Mutex<Vec<String>>>,
    _server: Server,
}

impl StandIn {
    /// `answer` also gets how often the same method and target came before.
    pub fn start(answer: impl Fn(&Request, usize) -> Answer + Send + Sync + 'static) -> Self {
        let seen = Arc::<Mutex<Vec<String>>>::default();
        let log = seen.clone();
        let server = Server::start(move |request, client| {
            // How a client finds out that a registry on loopback has no TLS.
            if request.target == "/v2/" {
                return respond(client, 200, &[], b"");
            }
            let line = format!("{} {}", request.method, request.target);
            let mut log = log.lock().expect("no test has failed");
            let before = log.iter().filter(|it| **it == line).count();
            log.push(line);
            match answer(&request, before) {
                (0, ..) => Ok(()),
                (status, header, body) => {
                    respond(client, status, &Vec::from_iter(header.lines()), &body)
                }
            }
        });
        let host = server.address.to_string();
        Self {
            host,
            seen,
            _server: server,
        }
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.seen.lock().expect("no test has failed"))
    }
}

pub fn ok(body: impl Into<Vec<u8>>) -> Answer {
    (200, String::new(), body.into())
}

pub fn bare(status: u16, header: &str) -> Answer {
    (status, header.into(), Vec::new())
}

pub fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    let found = request.headers.iter().find(|it| it.0 == name);
    found.map_or("", |it| &it.1)
}

pub fn packed_chart(version: &str) -> Vec<u8> {
    let (mut archive, text) = (tar::Builder::new(Vec::new()), format!("version: {version}"));
    let mut header = tar::Header::new_gnu();
    header.set_size(text.len() as u64);
    (archive.append_data(&mut header, "db/Chart.yaml", text.as_bytes())).expect("it is in memory");
    archive.into_inner().expect("it is in memory")
}

/// As a registry that has the chart under every name and tag.
pub fn serve_chart(request: &Request) -> Answer {
    let chart = packed_chart("1.0.0");
    let layer =
        json!({"mediaType": CHART_LAYER, "digest": Digest::of(&chart), "size": chart.len()});
    let manifest = json!({"layers": [layer]}).to_string();
    let digest = format!("docker-content-digest: {}", Digest::of(manifest.as_bytes()));
    match request.method.as_str() {
        "HEAD" => bare(200, &digest),
        _ if request.target.contains("/manifests/") => ok(manifest),
        _ => ok(chart),
    }
}

pub fn chart(repository: &str, version: &str) -> Location {
    let (name, version) = ("db".into(), version.into());
    Location {
        url: repository.into(),
        kind: LocationKind::Chart { name, version },
        directory: String::new(),
    }
}

pub fn cache() -> Arc<dyn Cache> {
    Arc::new(MemoryCache::new(1 << 20))
}

pub fn fetcher(credentials: Credentials, cache: &Arc<dyn Cache>) -> Fetcher {
    Fetcher::new(|| Ok(credentials), Some(cache.clone()))
}

pub fn anonymous() -> Fetcher {
    fetcher(Credentials::default(), &cache())
}

/// The text of the chart's `Chart.yaml`.
pub async fn sync(fetcher: Fetcher, location: &Location) -> Result<String, Error> {
    let files = fetcher
        .files(location, &fetcher.pin(location).await?)
        .await?;
    Ok(String::from_utf8_lossy(files.get("Chart.yaml").unwrap_or_default()).into())
}

/// Runs a shell's `script` in `directory`, which is also its home, and returns what it prints.
pub fn run(directory: &Path, script: &str) -> Vec<u8> {
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", script])
        .current_dir(directory)
        .env("HOME", directory);
    // Nothing listens there, so a tool that would leave this machine fails.
    shell
        .env("HTTPS_PROXY", "http://127.0.0.1:1")
        .env("NO_PROXY", "127.0.0.1");
    let output = shell
        .env("COSIGN_PASSWORD", "")
        .output()
        .expect("there is a shell");
    assert!(
        output.status.success(),
        "{script}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

/// The real one, which ends when it is dropped.
pub struct Registry {
    pub host: String,
    process: Child,
}

impl Registry {
    /// `http` is that section of its configuration.
    pub fn start(directory: &Path, mut http: Value) -> Self {
        let free = TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr());
        let host = free.expect("a free port on loopback").to_string();
        http["addr"] = host.as_str().into();
        let storage = json!({"filesystem": {"rootdirectory": directory.join("storage")}});
        let config = json!({"version": "0.1", "storage": storage, "http": http});
        std::fs::write(directory.join("registry.json"), config.to_string())
            .expect("it is writable");
        let mut command = Command::new("docker-registry");
        command
            .args(["serve", "registry.json"])
            .current_dir(directory);
        let process = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
        let mut registry = Self {
            host,
            process: process.expect("docker-registry is installed"),
        };
        let log = registry.process.stderr.take().expect("it is piped");
        let mut lines = BufReader::new(log).lines().map_while(Result::ok);
        assert!(lines.any(|line| line.contains("listening on")));
        std::thread::spawn(|| lines.count());
        registry
    }

    pub async fn push_chart(&self, version: &str) -> Digest {
        let reference = format!("{}/db", self.host).parse().expect("it is valid");
        let repository = Client::new(Anonymous)
            .open(&reference)
            .await
            .expect("it is up");
        let blob = |media_type, bytes| Blob {
            media_type,
            title: None,
            bytes,
        };
        let chart = packed_chart(version);
        let config = blob("application/vnd.cncf.helm.config.v1+json", b"{}");
        (repository
            .push(version, config, &[blob(CHART_LAYER, &chart)])
            .await)
            .expect("it is open")
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}
