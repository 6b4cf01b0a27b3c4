//! Reaches a repository over HTTP.

use std::time::Duration;

use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use reqwest::{Method, RequestBuilder, Url};

use super::user::User;
use super::{MAX_PACK_BYTES, SERVICE};
use crate::oci::Digest;
use crate::web::{self, Web};
use crate::{Credentials, ErrorKind, Failure, Login, Offer};

/// Some hosts tell git from a browser by its start.
const AGENT: &str = concat!("git/2.0 (belay/", env!("CARGO_PKG_VERSION"), ")");
/// The caller limits the whole fetch, and the network how long a server may be silent.
const NO_TIMEOUT: Duration = Duration::from_hours(24);

pub struct Http {
    /// Where its redirects have led.
    pub url: Url,
    /// As it was given, but without a password.
    named: Url,
    login: Login,
    /// Whose credential helpers have not been asked yet.
    helpers: Option<User>,
    has_read_netrc: bool,
    /// A user's, who may have a login for wherever the repository has moved.
    own: Option<Credentials>,
    /// The server that it has moved to, with the login for that.
    moved: Option<Box<Self>>,
}

impl Http {
    pub async fn new(url: &Url, credentials: &Credentials) -> Self {
        let mut login = credentials.login_for(url);
        let (user, is_given) = (credentials.user.as_ref(), login.is_given());
        let user = user.filter(|_| !credentials.network.is_offline);
        if let Some(user) = user {
            user.complete(&mut login, url).await;
        }
        if !is_given && !credentials.may_reveal_to(url) {
            login.authorization = None;
        }
        let may_ask = !is_given || login.password.is_empty();
        let mut named = url.clone();
        let _ = named.set_password(None);
        Self {
            url: web::without_user(url),
            named,
            login,
            helpers: (user.filter(|_| may_ask && credentials.may_reveal_to(url))).cloned(),
            has_read_netrc: false,
            own: user.map(|_| credentials.clone()),
            moved: None,
        }
    }

    /// Stands for the repository as these credentials see it. A helper's login changes it.
    pub fn origin(&self) -> String {
        let app = (self.login.github_app.as_ref()).map(|it| it.fingerprint(&self.named));
        let more = Digest::of(format!("{:?}", (app, &self.login.authorization)).as_bytes());
        let url = web::without_user(&self.named);
        let moved = (self.moved.as_ref()).map(|it| format!(" {}", it.origin()));
        format!(
            "{url} {} {more}{}",
            self.login.fingerprint(),
            moved.unwrap_or_default()
        )
    }

    /// GitLab redirects to the name with `.git`. Any other redirect may end, so it is not remembered.
    pub fn lasting_url(&self) -> Option<Url> {
        let bare = |url: &Url| {
            let url = web::without_user(url);
            url.as_str()
                .trim_end_matches('/')
                .trim_end_matches(".git")
                .to_owned()
        };
        (bare(&self.url) == bare(&self.named)).then(|| self.url.clone())
    }

    pub async fn greeting(&mut self) -> Result<Vec<u8>, Failure> {
        let failure = match self.greet().await {
            Err(failure) if failure.kind == ErrorKind::Login => failure,
            outcome => return outcome,
        };
        let target = failure
            .refused_at
            .as_ref()
            .filter(|it| it.path().ends_with("/info/refs"));
        let (Some(Ok(target)), Some(own)) = (target.map(|it| it.join("..")), &self.own) else {
            return Err(failure);
        };
        let mut moved = Box::new(Box::pin(Self::new(&target, own)).await);
        let login = &mut moved.login;
        login.authorities = login.authorities.take().or(self.login.authorities.clone());
        login
            .authorization
            .take_if(|it| Some(&*it) == self.login.authorization.as_ref());
        match Box::pin(moved.greet()).await {
            Ok(greeting) => {
                (self.url, self.moved) = (moved.url.clone(), Some(moved));
                Ok(greeting)
            }
            Err(_) if !moved.login.has_user() && moved.login.authorization.is_none() => {
                Err(failure)
            }
            Err(other) => Err(other.reworded(|it| format!("it has moved to {target}: {it}"))),
        }
    }

    async fn greet(&mut self) -> Result<Vec<u8>, Failure> {
        let mut refs = web::below(&self.url, "info/refs");
        refs.set_query(Some(&format!("service={SERVICE}")));
        let complete = |it: RequestBuilder| it.header("git-protocol", "version=2");
        let answer = self.send(Method::GET, &refs, complete, MAX_PACK_BYTES);
        let (moved_to, greeting) = answer.await?;
        if moved_to != refs {
            self.url = moved_to.join("..").map_err(|error| error.to_string())?;
        }
        Ok(greeting)
    }

    pub async fn exchange(&mut self, request: Vec<u8>, is_v2: bool) -> Result<Vec<u8>, Failure> {
        let mut service = web::below(&self.url, SERVICE);
        service.set_query(None);
        let complete = |post: RequestBuilder| {
            let post = post
                .header(CONTENT_TYPE, format!("application/x-{SERVICE}-request"))
                .header(ACCEPT, format!("application/x-{SERVICE}-result"))
                .body(request.clone());
            match is_v2 {
                true => post.header("git-protocol", "version=2"),
                false => post,
            }
        };
        let answer = self.send(Method::POST, &service, complete, MAX_PACK_BYTES);
        Ok(answer.await?.1)
    }

    /// As [`Web::send`]. The login goes along only if `url` is on its server.
    pub async fn send(
        &mut self,
        method: Method,
        url: &Url,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
        limit: usize,
    ) -> Result<(Url, Vec<u8>), Failure> {
        let is_moved = (self.moved.as_ref()).is_some_and(|it| it.named.origin() == url.origin());
        match self.moved.as_deref_mut().filter(|_| is_moved) {
            Some(moved) => Box::pin(moved.send_with_login(method, url, complete, limit)).await,
            None => Box::pin(self.send_with_login(method, url, complete, limit)).await,
        }
    }

    async fn send_with_login(
        &mut self,
        method: Method,
        url: &Url,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
        limit: usize,
    ) -> Result<(Url, Vec<u8>), Failure> {
        let is_at_home = url.origin() == self.named.origin();
        let mut may_renew = true;
        loop {
            let mut login = self.login.clone();
            let app = login.github_app.take().filter(|_| is_at_home);
            if let Some(app) = &app {
                login.password = app.token(&self.named, &login).await?;
                login.username = "x-access-token".into();
            }
            let authorization = login.authorization.take().filter(|_| is_at_home);
            if authorization.is_some() {
                (login.username, login.password) = Default::default();
            }
            let all = |request: RequestBuilder| {
                let request = complete(as_git(request));
                (authorization.iter()).fold(request, |it, value| it.header(AUTHORIZATION, value))
            };
            let failure = match Web::new(login)?.send(method.clone(), url, all, limit).await {
                Err(failure) if failure.kind == ErrorKind::Login && is_at_home => failure,
                outcome => return outcome,
            };
            match app {
                Some(app) if std::mem::take(&mut may_renew) => app.forget_token(&self.named),
                _ if authorization.is_some() => {
                    let words = match &failure.refused_at {
                        Some(to) => format!(
                            "it redirects to {}, which wants a login, and the token is not sent to another server",
                            web::server(to)
                        ),
                        None => "the server did not accept the token".into(),
                    };
                    return Err(failure.reworded(|_| words));
                }
                _ if self.ask_helpers().await => {}
                _ => return Err(failure),
            }
        }
    }

    /// Returns whether there is a new login to try.
    async fn ask_helpers(&mut self) -> bool {
        let Some(user) = self.helpers.take() else {
            return false;
        };
        let login = &mut self.login;
        let is_first = !std::mem::replace(&mut self.has_read_netrc, true);
        let in_netrc = is_first.then(|| user.ask_netrc(&self.named)).flatten();
        let found = match in_netrc.filter(|it| it.1 != login.password) {
            Some(found) => {
                self.helpers = Some(user);
                Some(found)
            }
            None => user.ask_helpers(&self.named).await,
        };
        match found {
            Some(new) if (&new.0, &new.1) != (&login.username, &login.password) => {
                (login.username, login.password) = new;
                (login.url, login.offer) =
                    (self.named.origin().ascii_serialization(), Offer::AtOnce);
                true
            }
            _ => false,
        }
    }

    /// For `url`, which a server has named, with none of the login's secrets.
    pub fn without_login(&self, url: &Url) -> Result<Web, Failure> {
        let own = Some(&self.login).filter(|_| url.origin() == self.named.origin());
        Web::new(Login {
            url: url.origin().ascii_serialization(),
            authorities: self.login.authorities.clone(),
            identity: own.map(|it| it.identity.clone()).unwrap_or_default(),
            skip_verification: own.is_some_and(|it| it.skip_verification),
            network: self.login.network.clone(),
            ..Login::default()
        })
    }
}

pub fn as_git(request: RequestBuilder) -> RequestBuilder {
    request.header(USER_AGENT, AGENT).timeout(NO_TIMEOUT)
}
