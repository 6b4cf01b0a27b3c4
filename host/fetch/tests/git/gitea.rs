//! Fetches from Gitea what git and git-lfs have pushed to it.

use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::*;

const NOBODY: u32 = 65534;

/// Returns the ports for HTTP and SSH. Its user is `robot`, with the password `open-sesame`.
fn start(world: &World) -> (Process, [u16; 2]) {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").expect("a free port"));
    let ports = listeners.map(|it| it.local_addr().expect("it is bound").port());
    let (home, [http, ssh]) = (world.path("gitea"), ports);
    world.sh("mkdir -p gitea/custom/conf; cp $(command -v gitea) gitea/; ssh-keygen -q -t ed25519 -N '' -f gitea/host");
    let config = format!(
        "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {http}\nROOT_URL = http://127.0.0.1:{http}/
         LFS_START_SERVER = true\nOFFLINE_MODE = true\nSTART_SSH_SERVER = true
         SSH_LISTEN_HOST = 127.0.0.1\nSSH_PORT = {ssh}\nBUILTIN_SSH_SERVER_USER = git
         SSH_SERVER_HOST_KEYS = {}/host
         [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = MEMORY
         [security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2_v1
         [repository]\nENABLE_PUSH_CREATE_USER = true
         [cron.update_checker]\nENABLED = false\n[actions]\nENABLED = false",
        home.display()
    );
    world.write("gitea/custom/conf/app.ini", &config);
    // It does not run as root.
    let is_root = world.sh("id -u") == "0";
    if is_root {
        world.sh(&format!("chmod 755 .; chown -R {NOBODY} gitea"));
    }
    let gitea = |arguments: &str| {
        let mut gitea = Command::new(home.join("gitea"));
        gitea.args(arguments.split(' ')).stdout(Stdio::null());
        gitea.current_dir(&home).env("HOME", &home);
        if is_root {
            gitea.uid(NOBODY).gid(NOBODY);
        }
        gitea
    };
    let server = Process(gitea("web").spawn().expect("Gitea runs"));
    let began = Instant::now();
    while TcpStream::connect(("127.0.0.1", http)).is_err() {
        assert!(
            began.elapsed() < Duration::from_mins(3),
            "Gitea did not start"
        );
        std::thread::sleep(Duration::from_millis(100));
    }
    let create = "admin user create --username robot --password open-sesame \
                  --email robot@a.test --must-change-password=false";
    assert!(gitea(create).status().expect("Gitea runs").success());
    (server, ports)
}

#[tokio::test]
async fn a_private_repository_with_lfs_comes_over_http_and_ssh() {
    let world = World::new();
    let (_gitea, [http, ssh]) = start(&world);
    let server = format!("http://robot:open-sesame@127.0.0.1:{http}");
    world.sh(&format!(
        r#"git lfs install --skip-repo; ssh-keygen -q -t ed25519 -N '' -f id
        python3 -c 'import sys, urllib.request as it
it.build_opener(it.ProxyHandler({{}})).open(it.Request("http://127.0.0.1:{http}/api/v1/user/keys",
  ("title=id&key=" + it.quote(sys.argv[1])).encode(), {{"Authorization": "Basic cm9ib3Q6b3Blbi1zZXNhbWU="}}))' "$(cat id.pub)"
        commit repo .gitattributes 'large filter=lfs -text'; git -C repo push -q {server}/robot/repo.git main
        commit repo app/large old >old; commit repo app/large new
        cd repo; git remote add origin {server}/robot/repo.git; git lfs push origin main; git push -q origin main"#
    ));
    let commit = world.read("old");
    let url = format!("http://127.0.0.1:{http}/robot/repo");
    assert_has(&world.fetch(&at(&url, "", "app"), &nobody()).await, "401");
    let known = format!("[127.0.0.1]:{ssh} {}", world.read("gitea/host.pub"));
    for (url, credentials) in [
        (url.clone(), robot(&url, "open-sesame")),
        (
            format!("ssh://127.0.0.1:{ssh}/robot/repo.git"),
            world.with_key("id", &known),
        ),
    ] {
        for (reference, want) in [(&*commit, "large=old"), ("main", "large=new")] {
            assert_eq!(
                world.fetch(&at(&url, reference, "app"), &credentials).await,
                want,
                "{url}"
            );
        }
    }
}
