//! A directory of repositories, the servers for it, and a client.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use belay_fetch::{
    Cache, Credentials, Error, Fetcher, Files, GitOptions, Location, LocationKind, Login,
    MemoryCache, User,
};

const SERVERS: &str = "../../tests/servers";

pub struct World {
    directory: tempfile::TempDir,
    cache: Arc<dyn Cache>,
    pub options: GitOptions,
}

/// Ends when it is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

pub struct Server {
    pub port: u16,
    log: PathBuf,
    _process: Process,
}

#[derive(Debug, Default)]
pub struct Traffic {
    pub requests: usize,
    pub bytes: usize,
    pub logins: Vec<String>,
    pub paths: Vec<String>,
}

impl World {
    pub fn new() -> Self {
        let world = Self {
            directory: tempfile::tempdir().expect("a directory"),
            cache: Arc::new(MemoryCache::new(32 << 20)),
            options: GitOptions::default(),
        };
        let config = "[user]\nname = test\nemail = test@localhost\n[init]\ndefaultBranch = main\n";
        world.write(".gitconfig", config);
        world
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).expect("it is writable");
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).expect("it was made")
    }

    /// Runs `script` here, and returns its output. `commit REPOSITORY PATH TEXT` prints the commit.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let commit = r#"commit() ( mkdir -p "$(dirname "$1/$2")"; cd "$1"; echo "$3" >"$2"
            git init -q; git add -A; git commit -qm change; git rev-parse HEAD )"#;
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!("{commit}\n{script}")]);
        shell.current_dir(self.path("")).env_clear();
        shell.env("PATH", std::env::var_os("PATH").unwrap_or_default());
        let output = shell.env("HOME", self.directory.path()).output();
        let output = output.expect("there is a shell");
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{script}: {complaint}");
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    /// Serves the directory `root`. `tls` is empty, or the files of a certificate and its key.
    pub fn serve(&self, root: &str, tls: &[&str]) -> Server {
        let mut server = Command::new(format!("{SERVERS}/git-http"));
        server.args([root].iter().chain(tls).map(|it| self.path(it)));
        let server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let (mut process, mut port) = (Process(server.expect("Python runs")), String::new());
        let output = process.0.stdout.take().expect("it is piped");
        BufReader::new(output).read_line(&mut port).expect("a line");
        Server {
            port: port.trim().parse().expect("it prints its port"),
            log: self.path(root).join("requests.log"),
            _process: process,
        }
    }

    /// OpenSSH, which takes the key `id`. Returns its port and its line for `known_hosts`.
    pub fn serve_ssh(&self, kind: &str) -> (u16, String) {
        self.sh(&format!(
            "test -f id || for key in host id; do ssh-keygen -q -t {kind} -N '' -f $key; done
             cp id.pub authorized_keys"
        ));
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let port = listener.local_addr().expect("it is bound").port();
        let directory = self.directory.path().to_owned();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut sshd = Command::new(format!("{SERVERS}/sshd"));
                sshd.stdin(OwnedFd::from(client.try_clone().expect("a socket")));
                sshd.arg(&directory).stdout(OwnedFd::from(client));
                std::thread::spawn(move || sshd.status());
            }
        });
        (
            port,
            format!("[127.0.0.1]:{port} {}", self.read("host.pub")),
        )
    }

    pub fn ssh_url(&self, port: u16, repository: &str) -> String {
        let (user, path) = (self.sh("id -un"), self.path(repository));
        format!("ssh://{user}@127.0.0.1:{port}{}", path.display())
    }

    pub fn with_key(&self, key: &str, known_hosts: &str) -> Credentials {
        let mut credentials = Credentials::default();
        credentials.ssh.keys.push(self.read(key));
        credentials.ssh.known_hosts = known_hosts.into();
        credentials
    }

    /// Those of someone whose home this is.
    pub fn as_user(&self) -> Credentials {
        let (home, variables) = (self.directory.path().into(), [].into());
        Credentials {
            user: Some(User { home, variables }),
            ..Credentials::default()
        }
    }

    pub fn fetcher(&self, credentials: &Credentials) -> Fetcher {
        let credentials = credentials.clone();
        Fetcher::new(|| Ok(credentials), Some(self.cache.clone()))
            .with_git_options(self.options.clone())
    }

    pub async fn files(&self, at: &Location, credentials: &Credentials) -> Result<Files, Error> {
        let fetcher = self.fetcher(credentials);
        fetcher.files(at, &fetcher.pin(at).await?).await
    }

    /// The files as `PATH=TEXT`, or the error.
    pub async fn fetch(&self, at: &Location, credentials: &Credentials) -> String {
        let describe = |files: Files| {
            let files = files.iter().filter(|(path, _)| !path.contains(".git"));
            let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
            Vec::from_iter(files.map(|(path, it)| format!("{path}={}", text(it)))).join(" ")
        };
        (self.files(at, credentials).await).map_or_else(|error| error.to_string(), describe)
    }
}

impl Server {
    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/{path}", self.port)
    }

    /// Since the last call.
    pub fn traffic(&self) -> Traffic {
        let mut traffic = Traffic::default();
        for line in std::fs::read_to_string(&self.log)
            .unwrap_or_default()
            .lines()
        {
            let words = Vec::from_iter(line.split(' '));
            traffic.requests += 1;
            traffic.paths.push(words[1].into());
            traffic.bytes += words[2].parse::<usize>().expect("a number");
            traffic.logins.push(words[3].into());
        }
        traffic.logins.dedup();
        let _ = std::fs::remove_file(&self.log);
        traffic
    }
}

pub fn at(url: &str, reference: &str, directory: &str) -> Location {
    Location {
        url: url.into(),
        directory: directory.into(),
        kind: LocationKind::Git {
            reference: reference.into(),
            tags: None,
            keeps_lfs_pointers: false,
        },
    }
}

pub fn nobody() -> Credentials {
    Credentials::default()
}

pub fn with_login(login: Login) -> Credentials {
    let mut credentials = nobody();
    credentials.prefer(login);
    credentials
}

pub fn robot(url: &str, password: &str) -> Credentials {
    with_login(Login {
        url: url.into(),
        username: "robot".into(),
        password: password.into(),
        ..Login::default()
    })
}

#[track_caller]
pub fn assert_has(got: &str, want: &str) {
    assert!(got.contains(want), "`{want}` is not in: {got}");
}
