//! Answers a registry's challenge with the value of an `Authorization` header.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Method, Url};
use serde::Deserialize;

use super::transport::{MAX_DOCUMENT_BYTES, accepted, parse_json};
use super::{Login, Problem};
use crate::route::Route;

#[derive(Debug, PartialEq)]
pub(super) enum Challenge {
    Basic,
    /// The token service, and the `service` and `scope` parameters to give it.
    Bearer(String, Vec<(&'static str, String)>),
}

impl Challenge {
    /// The first that is of a known scheme.
    pub fn among(headers: &HeaderMap) -> Option<Self> {
        let values = headers.get_all(WWW_AUTHENTICATE).iter();
        let parsed = values.filter_map(|it| http_auth::parse_challenges(it.to_str().ok()?).ok());
        parsed.flatten().find_map(|challenge| {
            let parameter = |name: &str| {
                let mut all = challenge.params.iter();
                let (_, value) = all.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
                Some(value.to_unescaped())
            };
            match challenge.scheme.to_ascii_lowercase().as_str() {
                "basic" => Some(Self::Basic),
                "bearer" => {
                    let service = parameter("service").map(|service| ("service", service));
                    let scopes = parameter("scope").unwrap_or_default();
                    let scopes = scopes.split_whitespace().map(|it| ("scope", it.into()));
                    let query = service.into_iter().chain(scopes).collect();
                    Some(Self::Bearer(parameter("realm")?, query))
                }
                _ => None,
            }
        })
    }

    /// `None` if it takes a login that there is not.
    pub async fn answer(
        &self,
        route: &Route,
        login: Option<&Login>,
        repository: &str,
        may_be_plain: impl Fn(&Url) -> bool,
    ) -> Result<Option<HeaderValue>, Problem> {
        let text = match (self, login) {
            (_, Some(Login::RegistryToken(token))) => format!("Bearer {token}"),
            (Self::Basic, Some(Login::Password { user, password })) => {
                let pair = BASE64_STANDARD.encode(format!("{user}:{password}"));
                format!("Basic {pair}")
            }
            (Self::Basic, _) => return Ok(None),
            (Self::Bearer(realm, query), _) => {
                let url = Url::parse(realm).ok();
                let url = url.filter(|url| url.scheme() == "https" || may_be_plain(url));
                let url = url.ok_or_else(|| {
                    let realm = crate::shown_url(realm);
                    Problem::Unusable(format!("its token service `{realm}` is not an HTTPS URL"))
                })?;
                // Some registries leave the scope to the client, and a token without one opens nothing.
                let mut query = query.clone();
                if query.iter().all(|(name, _)| *name != "scope") {
                    query.push(("scope", format!("repository:{repository}:pull")));
                }
                format!("Bearer {}", token(route, url, &query, login).await?)
            }
        };
        let mut value = HeaderValue::try_from(text)
            .map_err(|_| Problem::Unusable("the token cannot be sent in a header".into()))?;
        value.set_sensitive(true);
        Ok(Some(value))
    }
}

async fn token(
    route: &Route,
    mut url: Url,
    query: &[(&str, String)],
    login: Option<&Login>,
) -> Result<String, Problem> {
    #[derive(Deserialize)]
    struct Answer {
        token: Option<String>,
        access_token: Option<String>,
    }

    let request = if let Some(Login::IdentityToken(token)) = login {
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("grant_type", "refresh_token"), ("client_id", "belay")])
            .append_pair("refresh_token", token)
            .extend_pairs(query)
            .finish();
        let form_type = "application/x-www-form-urlencoded";
        let post = route.request(Method::POST, &url);
        post.header(CONTENT_TYPE, form_type).body(form)
    } else {
        url.query_pairs_mut().extend_pairs(query);
        let get = route.request(Method::GET, &url);
        match login {
            Some(Login::Password { user, password }) => get.basic_auth(user, Some(password)),
            _ => get,
        }
    };
    let answer = route.send(request, |to| to.origin() == url.origin()).await;
    let place = format!(" at its token service {}", crate::web::server(&url));
    let answer = answer.map_err(|failure| failure.reworded(|it| it + &place))?;
    let response = accepted(answer.response, login, &place, MAX_DOCUMENT_BYTES).await;
    let no_token = || Problem::Unusable("the registry's token service gave no token".into());
    // A missing token service must not pass for a missing artifact.
    let response = response.map_err(|problem| match problem {
        Problem::NotFound => no_token(),
        other => other,
    })?;
    let answer: Answer = parse_json(&response.body).map_err(|_| no_token())?;
    let mut tokens = answer.token.into_iter().chain(answer.access_token);
    tokens.find(|token| !token.is_empty()).ok_or_else(no_token)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn challenges_are_read() {
        let query = vec![
            ("service", "a.io".into()),
            ("scope", "repository:b:pull,push".into()),
        ];
        let cases = [
            (r#"Basic realm="x""#, Some(Challenge::Basic)),
            (
                r#"bearer Realm="https://t",service=a.io, scope="repository:b:pull,push""#,
                Some(Challenge::Bearer("https://t".into(), query)),
            ),
            (r#"Bearer service="no realm""#, None),
            ("Negotiate", None),
        ];
        for (header, want) in cases {
            let headers = HeaderMap::from_iter([(WWW_AUTHENTICATE, header.parse().unwrap())]);
            assert_eq!(Challenge::among(&headers), want, "{header}");
        }
    }
}
