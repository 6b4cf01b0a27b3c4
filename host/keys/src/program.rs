//! Runs a program of the user's that holds a key or a login.

use std::io::{ErrorKind, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use crate::Opened;
use crate::attempt::Attempt;

const MOST_OUTPUT_BYTES: u64 = 1 << 20;
/// An agent that the program has started may keep its pipes open.
const LAST_WORDS: Duration = Duration::from_secs(2);

impl Attempt<'_> {
    /// Asks a cloud's own program, which knows every other way to log in.
    pub fn login_by(&self, words: &[&str], variables: &[(&str, &str)], advice: &str) -> Opened {
        if !self.holder.is_user {
            return Err(format!("there is no login; {advice}"));
        }
        (self.run(words, variables, &[])).map_err(|problem| {
            format!("there is no login: {problem}; log in with that program, or {advice}")
        })
    }

    /// To be asked before running a program that may get its key from a server.
    pub fn may_dial(&self) -> Result<(), &'static str> {
        match self.keyring.network.is_offline {
            true => Err("--offline forbids running its program"),
            false => Ok(()),
        }
    }

    /// What it prints. It may use the terminal, as for a passphrase.
    pub fn run(&self, words: &[&str], variables: &[(&str, &str)], input: &[u8]) -> Opened {
        let (true, [name, arguments @ ..]) = (self.holder.is_user, words) else {
            return Err("no program is started for a key that was given".into());
        };
        let mut child = Command::new(name)
            .args(arguments)
            .env_clear()
            .envs(&self.holder.variables)
            .envs(variables.iter().copied())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(|error| match error.kind() {
                ErrorKind::NotFound => format!("`{name}` is not installed"),
                _ => format!("cannot start `{name}`: {error}"),
            })?;
        let (stdin, input) = (child.stdin.take(), input.to_vec());
        thread::spawn(move || stdin.map(|mut it| it.write_all(&input)));
        let (output, said) = (drain(child.stdout.take()), drain(child.stderr.take()));
        let status = loop {
            match child.try_wait() {
                Ok(Some(status)) => break status,
                Ok(None) if Instant::now() < self.deadline => {
                    thread::sleep(Duration::from_millis(5))
                }
                _ => {
                    let _ = (child.kill(), child.wait());
                    return Err(format!(
                        "`{name}` did not end in time; does it wait for a passphrase or a touch?"
                    ));
                }
            }
        };
        if status.success() {
            let output =
                output.recv_timeout(self.deadline.saturating_duration_since(Instant::now()));
            return output.map_err(|_| format!("`{name}` did not close its output in time"));
        }
        let said = said.recv_timeout(LAST_WORDS).unwrap_or_default();
        let said = String::from_utf8_lossy(&said);
        let words = said
            .split_whitespace()
            .filter(|it| !it.contains("AGE-SECRET-KEY-") && !it.contains("AGE-PLUGIN-"));
        Err(format!(
            "`{name}` failed ({status}): {}",
            Vec::from_iter(words).join(" ")
        ))
    }
}

fn drain(pipe: Option<impl Read + Send + 'static>) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = pipe.map(|it| it.take(MOST_OUTPUT_BYTES).read_to_end(&mut bytes));
        sender.send(bytes)
    });
    receiver
}
