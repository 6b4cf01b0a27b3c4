//! Runs a program in an environment that holds only what the test put there.
//!
//! Every wait has a deadline and a dropped process is killed, so a hang fails its own test only.

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use super::audit::Span;
use super::cluster::Cluster;
use super::run::Run;
use super::user::User;
use super::{PATIENCE, eventually_some, repository};

/// A program that has not been started yet.
#[must_use = "call `run` or `spawn`"]
pub struct Call {
    command: Command,
    stdin: Vec<u8>,
    patience: Duration,
    cluster: Option<PathBuf>,
    user: String,
}

/// `PATH`, with the programs that `./dev` installs first.
pub fn search_path() -> OsString {
    let mut path = repository(".dev/env/bin").into_os_string();
    path.push(":");
    path.push(repository(".dev/registry/usr/bin"));
    path.push(":");
    path.push(std::env::var_os("PATH").unwrap_or_default());
    path
}

impl Call {
    pub(super) fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", search_path());
        Self {
            command,
            stdin: Vec::new(),
            patience: PATIENCE,
            cluster: None,
            user: String::new(),
        }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    pub fn current_dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.command.current_dir(dir);
        self
    }

    /// Without this, stdin is empty.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = input.into();
        self
    }

    /// Uses this user's kubeconfig, and finds this user's requests in the audit log.
    pub fn user(mut self, user: &User) -> Self {
        self.user.clone_from(&user.name);
        self.env("KUBECONFIG", &user.kubeconfig)
    }

    /// Changes how long each wait for this program may take.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    pub(super) fn audited_by(mut self, cluster: &Cluster) -> Self {
        self.cluster = Some(cluster.dir().to_owned());
        self
    }

    #[track_caller]
    pub fn run(self) -> Run {
        self.spawn().finish()
    }

    #[track_caller]
    pub fn spawn(mut self) -> Process {
        let words = [self.command.get_program()].into_iter();
        let words: Vec<_> = words.chain(self.command.get_args()).collect();
        let span = self.cluster.map(|dir| Span::open(dir, self.user));
        let run = Run::new(words.join(" ".as_ref()).display().to_string(), span);

        let command = self.command.stdin(Stdio::piped());
        let mut child = match command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
        {
            Ok(child) => child,
            Err(error) => panic!("cannot start: {error}\n{run}"),
        };
        let mut stdin = child.stdin.take().expect("stdin is piped");
        std::thread::spawn(move || stdin.write_all(&self.stdin));
        let (sender, lines) = mpsc::channel();
        forward(child.stdout.take(), Line::Stdout, sender.clone());
        forward(child.stderr.take(), Line::Stderr, sender);
        Process {
            child,
            lines,
            run,
            patience: self.patience,
        }
    }
}

enum Line {
    Stdout(String),
    Stderr(String),
}

fn forward(pipe: Option<impl Read + Send + 'static>, tag: fn(String) -> Line, to: Sender<Line>) {
    let mut pipe = BufReader::new(pipe.expect("the stream is piped"));
    std::thread::spawn(move || {
        let mut line = Vec::new();
        while pipe.read_until(b'\n', &mut line).is_ok_and(|n| n > 0) {
            let _ = to.send(tag(String::from_utf8_lossy(&line).into_owned()));
            line.clear();
        }
    });
}

#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Int,
    Term,
    Hup,
    Kill,
    Stop,
    Cont,
}

/// A program running in the background.
pub struct Process {
    child: Child,
    lines: Receiver<Line>,
    run: Run,
    patience: Duration,
}

impl Process {
    /// Returns the next line, on either stream, that contains `text`. Lines that an earlier call
    /// has passed over are not looked at again.
    #[track_caller]
    pub fn wait_for_line(&mut self, text: &str) -> String {
        let deadline = Instant::now() + self.patience;
        loop {
            match self.next_line(deadline) {
                Ok(line) if line.contains(text) => return line.trim_end().to_owned(),
                Ok(_) => {}
                Err(RecvTimeoutError::Timeout) => panic!("hung before {text:?}\n{}", self.run),
                Err(_) => panic!("ended before {text:?}\n{}", self.run),
            }
        }
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        // Once the child is reaped its number may be someone else's.
        assert!(self.is_running(), "ended before {signal:?}\n{}", self.run);
        let name = format!("{signal:?}").to_uppercase();
        let kill = format!("kill -s {name} {}", self.child.id());
        Call::new("sh").args(["-c", &kill]).run().succeeds();
    }

    /// Waits for the end. The result has all of the output, lines already waited for included.
    #[track_caller]
    pub fn finish(mut self) -> Run {
        let deadline = Instant::now() + self.patience;
        loop {
            match self.next_line(deadline) {
                Ok(_) => {}
                Err(RecvTimeoutError::Timeout) => panic!("hung\n{}", self.run),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        let status = eventually_some("the program exits", || self.child.try_wait().ok()?);
        std::mem::take(&mut self.run).ended(status)
    }

    fn next_line(&mut self, deadline: Instant) -> Result<String, RecvTimeoutError> {
        let left = deadline.checked_duration_since(Instant::now());
        let left = left.ok_or(RecvTimeoutError::Timeout)?;
        let (stream, line) = match self.lines.recv_timeout(left)? {
            Line::Stdout(line) => (&mut self.run.stdout, line),
            Line::Stderr(line) => (&mut self.run.stderr, line),
        };
        stream.push_str(&line);
        Ok(line)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
