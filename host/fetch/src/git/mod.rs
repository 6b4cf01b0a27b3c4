//! Fetches one commit's files from a git server, over HTTP or SSH, without running git.

mod checkout;
mod known_hosts;
mod pack;
mod protocol;
mod ssh;

use reqwest::{Method, RequestBuilder, Url};

use crate::oci::Digest;
use crate::pinned::off_thread;
use crate::web::{self, Web};
use crate::{Credentials, Failure, Files};
pub use checkout::Checkout;
use protocol::Advertisement;
pub use protocol::is_commit;

/// The most that a server may send for one request.
const MAX_PACK_BYTES: usize = 256 << 20;
const SERVICE: &str = "git-upload-pack";

/// `reference` is a branch, a tag or a commit; without one, the server's default branch.
pub async fn fetch(
    url: &str,
    reference: Option<&str>,
    credentials: &Credentials,
) -> Result<Files, Failure> {
    let (pack, commit) = pack(url, reference.unwrap_or("HEAD"), credentials).await?;
    let checkout = Checkout {
        commit,
        ..Checkout::default()
    };
    off_thread(move || checkout.files(&pack)).await
}

/// A pack that holds `reference` if the server has it, and the ID to look for in that.
pub async fn pack(
    url: &str,
    reference: &str,
    credentials: &Credentials,
) -> Result<(Vec<u8>, String), Failure> {
    let (mut connection, advertised) = Connection::open(url, credentials).await?;
    let wish = Advertisement::parse(&advertised)?.wish(reference)?;
    let answer = connection.exchange(wish.request).await?;
    Ok((protocol::pack_in(&answer)?, wish.commit))
}

pub async fn refs(url: &str, credentials: &Credentials) -> Result<Advertisement, Failure> {
    Advertisement::parse(&Connection::open(url, credentials).await?.1)
}

/// Stands for the credentials that a fetch from `url` would use.
pub fn fingerprint(url: &str, credentials: &Credentials) -> Digest {
    match web::parse(url) {
        Ok(url) => credentials.login_for(&url).fingerprint(),
        Err(_) => {
            Digest::of(format!("{:?}", (&credentials.ssh.keys, &credentials.ssh.agent)).as_bytes())
        }
    }
}

enum Connection {
    Http(Box<(Web, Url)>),
    Ssh(Box<ssh::Command>),
}

impl Connection {
    /// Also returns what the server says that it has.
    async fn open(url: &str, credentials: &Credentials) -> Result<(Self, Vec<u8>), Failure> {
        if let Some(address) = ssh::Address::parse(url) {
            let mut command = ssh::Command::start(&address, SERVICE, credentials).await?;
            let advertised = command.read_until(protocol::Section::default()).await?;
            return Ok((Self::Ssh(Box::new(command)), advertised));
        }
        let url = web::parse(url)?;
        let web = Web::new(credentials.login_for(&url))?;
        let mut refs = web::below(&url, "info/refs");
        refs.set_query(Some(&format!("service={SERVICE}")));
        let request = web.send(Method::GET, &refs, |it| it, MAX_PACK_BYTES);
        let (moved_to, advertised) = request.await?;
        let service = moved_to.join(&format!("../{SERVICE}"));
        let service = service.map_err(|error| error.to_string())?;
        Ok((Self::Http(Box::new((web, service))), advertised))
    }

    async fn exchange(&mut self, request: Vec<u8>) -> Result<Vec<u8>, Failure> {
        match self {
            Self::Ssh(command) => command.finish(request).await,
            Self::Http(connection) => {
                let (web, service) = &**connection;
                let complete = |post: RequestBuilder| {
                    post.header("content-type", format!("application/x-{SERVICE}-request"))
                        .header("accept", format!("application/x-{SERVICE}-result"))
                        .body(request.clone())
                };
                let answer = web.send(Method::POST, service, complete, MAX_PACK_BYTES);
                Ok(answer.await?.1)
            }
        }
    }
}
