//! Runs commands on a git server over SSH, in this process.

mod hop;
mod known_hosts;
mod login;
mod session;

use russh::client::Msg;
use russh::{Channel, ChannelMsg};

use super::address::SshServer;
use super::protocol::{FLUSH, Section};
use super::{MAX_PACK_BYTES, SERVICE};
use crate::ErrorKind::{NotFound, Unavailable};
use crate::{Credentials, Failure, Network};
use hop::Hop;
use session::{Session, explain};

const MAX_COMPLAINT_BYTES: usize = 2000;

pub struct Ssh {
    /// The server is the last.
    hops: Vec<Hop>,
    path: String,
    network: Network,
    session: Option<Session>,
    /// The service, while it waits for a request.
    service: Option<Command>,
}

impl Ssh {
    pub async fn new(
        server: &SshServer,
        path: &str,
        credentials: &Credentials,
    ) -> Result<Self, Failure> {
        Ok(Self {
            hops: match credentials.network.is_offline {
                true => Vec::new(),
                false => hop::route(server, credentials).await?,
            },
            path: path.into(),
            network: credentials.network.clone(),
            session: None,
            service: None,
        })
    }

    /// Stands for the repository as these credentials see it.
    pub fn origin(&self) -> String {
        let hops: String = self.hops.iter().map(Hop::fingerprint).collect();
        format!("ssh {hops} {}", self.path)
    }

    async fn start(&mut self, program: &str, more: &str) -> Result<Command, Failure> {
        self.network.require_online()?;
        let session = match &mut self.session {
            Some(session) => session,
            // A handshake takes much room in a future.
            none => none.insert(Box::pin(Session::open(&self.hops, &self.network)).await?),
        };
        let channel = session.channel().await?;
        // A server that does not take the variable answers in version 0.
        (channel.set_env(false, "GIT_PROTOCOL", "version=2").await).map_err(explain)?;
        let line = format!("{program} {}{more}", quoted(&self.path));
        channel.exec(true, line).await.map_err(explain)?;
        Ok(Command {
            channel,
            complaint: Vec::new(),
            has_closed: false,
        })
    }

    pub async fn greeting(&mut self) -> Result<Vec<u8>, Failure> {
        let mut service = self.start(SERVICE, "").await?;
        let greeting = service.read(Some(Section::default())).await?;
        if service.has_closed && greeting.is_empty() {
            return Err(service.hung_up());
        }
        self.service = Some(service);
        Ok(greeting)
    }

    /// In version 0, and after a refusal, the service ends and the next request starts it again.
    pub async fn exchange(&mut self, request: Vec<u8>, is_v2: bool) -> Result<Vec<u8>, Failure> {
        if self.service.is_none() {
            self.greeting().await?;
        }
        let mut service = self.service.take().ok_or("the server hung up")?;
        (service.channel.data_bytes(request).await).map_err(explain)?;
        let answer = service.read(is_v2.then(Section::default)).await?;
        self.service = Some(service).filter(|it| !it.has_closed);
        Ok(answer)
    }

    /// Says that nothing more is wanted. Otherwise the server logs a failure.
    pub async fn leave(&mut self) {
        if let Some(service) = self.service.take() {
            let _ = service.channel.data_bytes(FLUSH).await;
            let _ = service.channel.eof().await;
        }
    }

    /// JSON that says where the repository's LFS server is, and how to log in there.
    pub async fn lfs_login(&mut self) -> Result<Vec<u8>, Failure> {
        self.leave().await;
        let mut command = self.start("git-lfs-authenticate", " download").await?;
        let answer = command.read(None).await?;
        match answer.is_empty() {
            true => Err(command.hung_up()),
            false => Ok(answer),
        }
    }
}

/// The path as one word for the server's shell, which no program takes for an option.
fn quoted(path: &str) -> String {
    let lead = if path.starts_with('-') { "./" } else { "" };
    format!("'{lead}{}'", path.replace('\'', r"'\''"))
}

struct Command {
    channel: Channel<Msg>,
    complaint: Vec<u8>,
    has_closed: bool,
}

impl Command {
    /// Its output up to the end of `section`, or else until it ends.
    async fn read(&mut self, mut section: Option<Section>) -> Result<Vec<u8>, Failure> {
        let mut output = Vec::new();
        while !self.has_closed && !section.as_mut().is_some_and(|it| it.has_ended(&output)) {
            match self.channel.wait().await {
                Some(ChannelMsg::Data { data }) => {
                    crate::web::keep_download(data.len())?;
                    output.extend_from_slice(&data);
                }
                Some(ChannelMsg::ExtendedData { data, .. }) => {
                    self.complaint.extend_from_slice(&data);
                    self.complaint.truncate(MAX_COMPLAINT_BYTES);
                }
                Some(ChannelMsg::Close | ChannelMsg::Failure) => self.has_closed = true,
                Some(_) => {}
                None => return Err(Unavailable.because("the SSH connection was lost")),
            }
            if output.len() > MAX_PACK_BYTES {
                return Err(Failure::too_large(MAX_PACK_BYTES));
            }
        }
        Ok(output)
    }

    fn hung_up(&self) -> Failure {
        let complaint = String::from_utf8_lossy(&self.complaint);
        (NotFound.because(format!("the server hung up: {}", complaint.trim())))
            .advising("check the repository's path, and that this key may read it")
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_is_one_word_and_no_option() {
        assert_eq!(super::quoted("-x';ls"), r"'./-x'\'';ls'");
    }
}
