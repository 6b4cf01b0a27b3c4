//! A proxy in front of the API server that fails the requests that a test picks.
//!
//! It speaks plain HTTP, and leaves TLS and credentials to a `kubectl proxy` behind it.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::time::Duration;

use serde_json::{Value, json};

use super::Test;
use super::http::{self, Server, respond};
use super::process::Process;
use super::user::User;

/// A request that awaits its fate.
#[derive(Debug)]
pub struct Incoming<'a> {
    pub method: &'a str,
    pub path: &'a str,
    pub query: &'a str,
    pub body: &'a [u8],
}

impl Incoming<'_> {
    pub fn is_watch(&self) -> bool {
        self.has("watch=true") || self.has("watch=1")
    }

    /// Whether it asks to change something for real.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.has("dryRun=All")
    }

    pub fn has(&self, parameter: &str) -> bool {
        self.query.split('&').any(|given| given == parameter)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Fate {
    Pass,
    /// Answers with a `Status` of this code, unseen by the server. A 429 has `Retry-After: 1`.
    Reply(u16),
    /// Answers with a `Status` of code 500 that has this message.
    Fail(&'static str),
    /// Answers with this text, as a node does for a log.
    Text(&'static str),
    /// Answers with a page of its own that has this code, as a proxy without a route does.
    Page(u16),
    /// Answers as the server does when no role allows the request.
    Forbid,
    /// Answers a watch as the server does when the version is too old: 200, then a 410 event.
    ExpireWatch,
    /// Closes the connection, unseen by the server.
    DropBefore,
    /// Lets the server handle the request, then closes the connection without its answer.
    DropAfter,
    /// Passes the answer on as it comes, and closes the connection in the middle of it.
    CutAfter(Duration),
}

/// Works until it is dropped.
pub struct Proxy {
    /// Give this to `Call::user` to go through the proxy.
    pub user: User,
    _front: Server,
    _back: Process,
}

impl Test {
    /// A proxy that acts as the test's admin. `decide` runs on each request's own thread, so it
    /// may block to hold the request back.
    pub fn proxy(&self, decide: impl Fn(&Incoming) -> Fate + Send + Sync + 'static) -> Proxy {
        let mut back = self.kubectl(&["proxy", "--port=0"]).spawn();
        let banner = back.wait_for_line("Starting to serve on ");
        let upstream = banner.rsplit(' ').next().and_then(|word| word.parse().ok());
        let upstream = upstream.expect("kubectl proxy names its address");

        let front = Server::start(move |request, client| {
            let target = &request.target;
            let (path, query) = target.split_once('?').unwrap_or((target, ""));
            let fate = decide(&Incoming {
                method: &request.method,
                path,
                query,
                body: &request.body,
            });
            carry_out(fate, &request, client, upstream)
        });

        let mut config = self.admin().config.clone();
        config["clusters"][0]["cluster"] = json!({"server": format!("http://{}", front.address)});
        config["users"][0]["user"] = json!({});
        Proxy {
            user: self.save_user(&self.admin().name, config),
            _front: front,
            _back: back,
        }
    }
}

fn carry_out(
    fate: Fate,
    request: &http::Request,
    client: &TcpStream,
    upstream: SocketAddr,
) -> io::Result<()> {
    let reply = |code, body: Value| {
        let mut headers = vec!["content-type: application/json"];
        headers.extend((code == 429).then_some("retry-after: 1"));
        respond(client, code, &headers, format!("{body}\n").as_bytes())
    };
    match fate {
        Fate::Pass => relay(&send(request, upstream)?, client, None),
        Fate::CutAfter(time) => relay(&send(request, upstream)?, client, Some(time)),
        Fate::Reply(code) => reply(code, status(code)),
        Fate::Fail(message) => {
            let mut status = status(500);
            status["message"] = message.into();
            reply(500, status)
        }
        Fate::Text(text) => respond(client, 200, &["content-type: text/plain"], text.as_bytes()),
        Fate::Page(code) => respond(client, code, &["content-type: text/plain"], b"no such page"),
        Fate::Forbid => {
            let mut status = status(403);
            status["message"] = "this is forbidden: User \"admin\" cannot do anything".into();
            reply(403, status)
        }
        Fate::ExpireWatch => reply(200, json!({"type": "ERROR", "object": status(410)})),
        Fate::DropBefore => Ok(()),
        Fate::DropAfter => send(request, upstream)?.read_exact(&mut [0]),
    }
}

fn status(code: u16) -> Value {
    let reason = match code {
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        500 => "InternalError",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "",
    };
    let mut status = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "message": "injected by the fault proxy",
        "reason": reason,
        "code": code,
    });
    if code == 429 {
        status["details"] = json!({"retryAfterSeconds": 1});
    }
    status
}

/// Asks for the connection to be closed after the answer, which can then be copied unparsed.
fn send(request: &http::Request, upstream: SocketAddr) -> io::Result<TcpStream> {
    let mut head = format!("{} {} HTTP/1.1\r\n", request.method, request.target);
    for (name, value) in &request.headers {
        if name != "connection" {
            head += &format!("{name}: {value}\r\n");
        }
    }
    head += "connection: close\r\n\r\n";
    let mut server = TcpStream::connect(upstream)?;
    server.write_all(&[head.as_bytes(), &request.body].concat())?;
    Ok(server)
}

/// Copies until the server is done, the client hangs up, or the time is over.
fn relay(mut server: &TcpStream, mut client: &TcpStream, time: Option<Duration>) -> io::Result<()> {
    client.set_read_timeout(time)?;
    std::thread::scope(|scope| {
        scope.spawn(move || {
            // The client has nothing more to send, so this returns only at an end.
            let _ = client.read(&mut [0]);
            let _ = client.shutdown(Shutdown::Both);
            let _ = server.shutdown(Shutdown::Both);
        });
        let _ = io::copy(&mut server, &mut client);
        client.shutdown(Shutdown::Both)
    })
}
