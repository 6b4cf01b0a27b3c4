//! What Kubernetes tells a process that runs in one of its pods.

use std::path::Path;

use super::file::{Server, User};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct Pod {
    pub server: Server,
    pub user: User,
    pub namespace: String,
}

impl Pod {
    pub fn own() -> Option<Self> {
        Self::find(Path::new(SERVICE_ACCOUNT), |name| std::env::var(name).ok())
    }

    pub(super) fn find(account: &Path, variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let variable = |name| variable(name).filter(|it| !it.is_empty());
        let host = variable("KUBERNETES_SERVICE_HOST")?;
        let port = variable("KUBERNETES_SERVICE_PORT")?;
        let token_file = Some(account.join("token")).filter(|it| it.is_file())?;
        let authority = Some(account.join("ca.crt")).filter(|it| it.exists());
        let namespace = variable("POD_NAMESPACE")
            .or_else(|| std::fs::read_to_string(account.join("namespace")).ok());
        let url = match host.contains(':') {
            true => format!("https://[{host}]:{port}"),
            false => format!("https://{host}:{port}"),
        };
        Some(Self {
            server: Server {
                server: url.trim_end_matches(":443").into(),
                certificate_authority: authority.unwrap_or_default(),
                ..Server::default()
            },
            user: User {
                token_file,
                ..User::default()
            },
            namespace: namespace.unwrap_or_default().trim().into(),
        })
    }
}
