//! A proxy that speaks HTTP and SOCKS5 on one port, and takes every host for this machine.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};

pub struct Tunnel {
    pub port: u16,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Tunnel {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, seen) = (listener.local_addr().unwrap().port(), Arc::default());
        let log = Arc::clone(&seen);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let log = Arc::clone(&log);
                std::thread::spawn(move || serve(client, &log));
            }
        });
        Self { port, seen }
    }

    /// What it was asked since the last call, as `HOW HOST [USER:PASSWORD]`, without repeats.
    pub fn take(&self) -> Vec<String> {
        let mut seen = std::mem::take(&mut *self.seen.lock().unwrap());
        seen.dedup();
        seen
    }
}

struct Wish {
    how: String,
    target: String,
    login: String,
    /// For the client, and for the server.
    replies: (Vec<u8>, Vec<u8>),
}

fn serve(mut client: TcpStream, log: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let wish = match reader.fill_buf()? {
        [] => return Ok(()),
        [5, ..] => socks(&mut reader, &client)?,
        _ => http(&mut reader)?,
    };
    let (host, port) = wish.target.rsplit_once(':').unwrap();
    let line = format!("{} {host} {}", wish.how, wish.login);
    log.lock().unwrap().push(line.trim().into());
    let mut server = TcpStream::connect(format!("127.0.0.1:{port}"))?;
    client.write_all(&wish.replies.0)?;
    server.write_all(&wish.replies.1)?;
    let mut to_server = server.try_clone()?;
    std::thread::spawn(move || {
        let _ = io::copy(&mut reader, &mut to_server);
        to_server.shutdown(Shutdown::Write)
    });
    io::copy(&mut server, &mut client)?;
    client.shutdown(Shutdown::Both)
}

fn http(reader: &mut impl BufRead) -> io::Result<Wish> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
    let login = head.lines().find_map(|line| {
        let (name, value) = line.split_once(": Basic ")?;
        let is_login = name.eq_ignore_ascii_case("proxy-authorization");
        is_login.then(|| String::from_utf8(BASE64_STANDARD.decode(value).unwrap()).unwrap())
    });
    let words: Vec<_> = head.split(' ').collect();
    let (how, target, replies) = match words[1].strip_prefix("http://") {
        None => (
            "connect",
            words[1],
            ("HTTP/1.1 200 OK\r\n\r\n".into(), Vec::new()),
        ),
        Some(rest) => {
            let target = rest.split('/').next().unwrap();
            let head = head.replacen(&format!("http://{target}"), "", 1);
            ("forward", target, (Vec::new(), head.into()))
        }
    };
    Ok(Wish {
        how: how.into(),
        target: target.into(),
        login: login.unwrap_or_default(),
        replies,
    })
}

fn socks(reader: &mut impl Read, mut client: &TcpStream) -> io::Result<Wish> {
    fn bytes<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        reader.read_exact(&mut bytes).map(|()| bytes)
    }
    fn counted(reader: &mut impl Read) -> io::Result<String> {
        let [length] = bytes(reader)?;
        io::read_to_string(reader.take(length.into()))
    }
    bytes::<1>(reader)?;
    let (has_login, mut login) = (counted(reader)?.contains('\x02'), String::new());
    client.write_all(&[5, if has_login { 2 } else { 0 }])?;
    if has_login {
        bytes::<1>(reader)?;
        login = format!("{}:{}", counted(reader)?, counted(reader)?);
        client.write_all(&[1, 0])?;
    }
    let host = match bytes(reader)? {
        [5, 1, 0, 1] => std::net::Ipv4Addr::from(bytes::<4>(reader)?).to_string(),
        _ => counted(reader)?,
    };
    Ok(Wish {
        how: "socks".into(),
        target: format!("{host}:{}", u16::from_be_bytes(bytes(reader)?)),
        login,
        replies: (vec![5, 0, 0, 1, 0, 0, 0, 0, 0, 0], Vec::new()),
    })
}
