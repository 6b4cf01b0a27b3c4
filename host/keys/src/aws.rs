//! AWS KMS.

use belay_fetch::cloud::Call;
use belay_fetch::cloud::aws::{Keys, endpoint, is_region};
use reqwest::Url;
use serde_json::{Value, json};

use crate::attempt::Attempt;
use crate::request::{self, parse, server};
use crate::{Holder, MasterKey, Opened};

/// As STS and the `aws` program call them.
const FIELDS: [&str; 3] = ["AccessKeyId", "SecretAccessKey", "SessionToken"];
const VARIABLES: [&str; 3] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
];

const MALFORMED: &str = "the file's `arn` is malformed";

pub fn open(attempt: &Attempt, key: &MasterKey) -> Opened {
    let region = key
        .field("arn")
        .split(':')
        .nth(3)
        .filter(|it| is_region(it))
        .ok_or(MALFORMED)?;
    let (profile, role) = (key.field("aws_profile"), key.field("role"));
    let mut login = attempt.login(&format!("aws {profile}"), || {
        log_in(attempt, region, profile)
    })?;
    if !role.is_empty() {
        let sign = |call| signed(call, &login, region, "sts");
        let assume = || assume(attempt, region, role, sign, &[("Action", "AssumeRole")]);
        login = attempt.login(&format!("aws {profile} {role}"), assume)?;
    }
    let body = json!({"KeyId": key.field("arn"), "CiphertextBlob": key.field("enc"), "EncryptionContext": key.context});
    let url = server_of(attempt.holder, "kms", region)?;
    let call = Call::aws(url.as_str(), "TrentService.Decrypt", &body).map_err(|it| it.message)?;
    let advice = "check that the login has not expired, and has `kms:Decrypt` on that key";
    attempt.bytes(signed(call, &login, region, "kms"), "/Plaintext", advice)
}

fn server_of(holder: &Holder, service: &str, region: &str) -> Result<Url, String> {
    let own = server(
        holder,
        &format!("AWS_ENDPOINT_URL_{}", service.to_uppercase()),
    )?;
    let usual = endpoint(service, region).ok().and_then(|it| parse(&it));
    (own.or(server(holder, "AWS_ENDPOINT_URL")?).or(usual)).ok_or(MALFORMED.into())
}

/// As JSON with the [`FIELDS`]. A profile that the file names comes first, as for `sops`.
fn log_in(attempt: &Attempt, region: &str, profile: &str) -> Result<String, String> {
    let holder = attempt.holder;
    let profile = Some(profile).filter(|it| holder.is_user && !it.is_empty());
    if profile.is_none() {
        if let Some(login) = access_key(|name| holder.get(name)) {
            return Ok(login);
        }
        let token = holder.file("AWS_WEB_IDENTITY_TOKEN_FILE", None)?;
        if let Some((token, role)) = token.zip(holder.get("AWS_ROLE_ARN")) {
            let form = [
                ("Action", "AssumeRoleWithWebIdentity"),
                ("WebIdentityToken", &token),
            ];
            return assume(attempt, region, role, |it| it, &form);
        }
    }
    let profile = profile.or(holder.get("AWS_PROFILE"));
    let file = holder.file("AWS_SHARED_CREDENTIALS_FILE", Some(".aws/credentials"))?;
    let (file, header) = (
        file.unwrap_or_default(),
        format!("[{}]", profile.unwrap_or("default")),
    );
    let lines = file
        .lines()
        .map(str::trim)
        .skip_while(|it| *it != header)
        .skip(1);
    let pairs = lines
        .take_while(|it| !it.starts_with('['))
        .filter_map(|it| it.split_once('='));
    let stored = |name: &str| {
        Some(
            pairs
                .clone()
                .find(|it| it.0.trim().eq_ignore_ascii_case(name))?
                .1
                .trim(),
        )
    };
    if let Some(login) = access_key(stored).filter(|_| stored("role_arn").is_none()) {
        return Ok(login);
    }
    let profile = profile.map(|it| format!("--profile={it}"));
    let words = ["aws", "configure", "export-credentials", "--format=process"];
    let words = Vec::from_iter(words.into_iter().chain(profile.as_deref()));
    let advice = holder.how_to_set("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    Ok(String::from_utf8_lossy(&attempt.login_by(&words, &[], &advice)?).into())
}

fn access_key<'a>(find: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    let [id, secret, session] = VARIABLES.map(find);
    Some(json!({FIELDS[0]: id?, FIELDS[1]: secret?, FIELDS[2]: session}).to_string())
}

fn assume(
    attempt: &Attempt,
    region: &str,
    role: &str,
    sign: impl Fn(Call) -> Call,
    form: &[(&str, &str)],
) -> Result<String, String> {
    let common = [
        ("Version", "2011-06-15"),
        ("RoleArn", role),
        ("RoleSessionName", "belay"),
    ];
    let call = request::form(
        &server_of(attempt.holder, "sts", region)?,
        &[form, &common].concat(),
    )?;
    let login = format!("/{0}Response/{0}Result/Credentials", form[0].1);
    attempt.text(
        sign(call),
        &login,
        &format!("check that the login may assume the role {role}"),
    )
}

fn signed(call: Call, login: &str, region: &str, service: &str) -> Call {
    let login: Value = serde_json::from_str(login).unwrap_or_default();
    let [id, secret, session_token] =
        FIELDS.map(|it| login[it].as_str().unwrap_or_default().into());
    let keys = Keys {
        id,
        secret,
        session_token,
    };
    call.signed(&keys, region, service, jiff::Timestamp::now())
}
