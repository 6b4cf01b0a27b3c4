//! Sources go through proxies by the same rule as clusters.

use super::kit::FAR_HOST;
use super::tunnel::Tunnel;
use crate::support::Test;
use crate::support::http::{Server, respond};
use crate::support::manifests::{config_map, yaml};

#[test]
fn a_source_goes_through_the_proxy_unless_it_is_exempt() {
    let (test, tunnel) = (Test::offline(), Tunnel::start());
    let server = Server::start(|_, client| {
        respond(client, 200, &[], yaml(&[config_map("a", &[])]).as_bytes())
    });
    let port = server.address.port();
    let render = |proxy: &str, except: &str| {
        let call = test.belay(&["render", "-f", &format!("http://{FAR_HOST}:{port}/a.yaml")]);
        call.env("HTTP_PROXY", proxy).env("NO_PROXY", except).run()
    };
    for (start, except, way) in [
        ("http://", "corp.test:1,", "forward FAR"),
        ("me:hunter2@", "", "forward FAR me:hunter2"),
        ("socks5://me:hunter2@", "", "socks FAR me:hunter2"),
        ("http://", "*.test", ""),
        ("http://", &format!("corp.test:{port}"), ""),
    ] {
        let run = render(&format!("{start}127.0.0.1:{}", tunnel.port), except);
        assert_eq!(
            tunnel.take().join(", "),
            way.replace("FAR", FAR_HOST),
            "{run}"
        );
        assert_eq!(run.code == Some(0), !way.is_empty(), "{run}");
    }
    let down = render("me:hunter2@127.0.0.1:1", "").fails();
    down.stderr_has("through the proxy http://127.0.0.1:1")
        .never_says("hunter2");
}
