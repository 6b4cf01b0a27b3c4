//! One repository on its server, over HTTP or SSH, in whichever version the server speaks.

use reqwest::Url;

use super::address::Address;
use super::http::Http;
use super::protocol::{self, Greeting, Reply, Wish};
use super::refs::Refs;
use super::ssh::Ssh;
use crate::{Credentials, ErrorKind, Failure};

pub struct Repository {
    pub transport: Transport,
    greeting: Option<Greeting>,
}

pub enum Transport {
    Http(Box<Http>),
    Ssh(Box<Ssh>),
}

impl Repository {
    /// Does not connect yet.
    pub async fn new(address: &Address, credentials: &Credentials) -> Result<Self, Failure> {
        let transport = match address {
            Address::Http(url) => Transport::Http(Http::new(url, credentials).await.into()),
            Address::Ssh { server, path } => {
                Transport::Ssh(Ssh::new(server, path, credentials).await?.into())
            }
        };
        let greeting = None;
        Ok(Self {
            transport,
            greeting,
        })
    }

    /// Stands for the repository and the credentials. Whatever is kept is keyed by it.
    pub fn origin(&self) -> String {
        match &self.transport {
            Transport::Http(http) => http.origin(),
            Transport::Ssh(ssh) => ssh.origin(),
        }
    }

    pub async fn greeting(&mut self) -> Result<&Greeting, Failure> {
        Ok(match &mut self.greeting {
            Some(greeting) => greeting,
            none => none.insert(Greeting::parse(&match &mut self.transport {
                Transport::Http(http) => http.greeting().await?,
                Transport::Ssh(ssh) => ssh.greeting().await?,
            })?),
        })
    }

    async fn exchange(&mut self, request: Vec<u8>, is_v2: bool) -> Result<Vec<u8>, Failure> {
        match &mut self.transport {
            Transport::Http(http) => http.exchange(request, is_v2).await,
            Transport::Ssh(ssh) => ssh.exchange(request, is_v2).await,
        }
    }

    /// Those that start with one of `prefixes`.
    pub async fn refs(&mut self, prefixes: &[String]) -> Result<Refs, Failure> {
        match self.greeting().await? {
            greeting if greeting.is_v2 => self.list(prefixes).await,
            greeting => Ok(greeting.refs.below(prefixes)),
        }
    }

    /// Where the next to ask for refs can do so without a greeting.
    pub fn shortcut(&self) -> Option<Url> {
        match (&self.transport, &self.greeting) {
            (Transport::Http(http), Some(greeting)) if greeting.is_v2 => http.lasting_url(),
            _ => None,
        }
    }

    pub async fn refs_by(&mut self, shortcut: &Url, prefixes: &[String]) -> Result<Refs, Failure> {
        let mut url = shortcut.clone();
        let mut swap = |this: &mut Self| {
            if let Transport::Http(http) = &mut this.transport {
                std::mem::swap(&mut http.url, &mut url);
            }
        };
        swap(self);
        let outcome = self.list(prefixes).await;
        swap(self);
        outcome
    }

    async fn list(&mut self, prefixes: &[String]) -> Result<Refs, Failure> {
        let answer = self.exchange(protocol::list_refs(prefixes), true).await?;
        Ok(protocol::refs_in(&answer)?.below(prefixes))
    }

    pub async fn fetch(&mut self, wish: &Wish) -> Result<Reply, Failure> {
        let greeting = self.greeting().await?;
        let (request, is_v2) = (greeting.request(wish), greeting.is_v2);
        match self.exchange(request, is_v2).await {
            Ok(answer) => Reply::parse(answer),
            Err(failure) if is_refusal(&failure) => Ok(Reply::Refusal(failure)),
            Err(failure) if failure.kind == ErrorKind::Content => Err(failure.advising(
                "take a smaller directory, and let the server filter (uploadpack.allowFilter)",
            )),
            Err(failure) => Err(failure),
        }
    }

    pub async fn leave(&mut self) {
        if let Transport::Ssh(ssh) = &mut self.transport {
            ssh.leave().await;
        }
    }
}

/// Servers that are not git's own refuse a request with one of these statuses.
fn is_refusal(failure: &Failure) -> bool {
    let is_it = |status| failure.message.contains(&format!("answered {status}"));
    [400, 422, 500].into_iter().any(is_it)
}
