//! The one rule by which a request over HTTP is made again.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::Response;
use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};

use crate::{ErrorKind, Failure};

/// The pauses add up to about 16 seconds.
pub const OF_BUSY_SERVER: u32 = 6;
/// A server that hangs up or cannot be reached is more often misspelt than restarting.
pub const OF_ABSENT_SERVER: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// Over all pauses of a request. A server that asks for more is left to the caller.
const MOST_WAITING: Duration = Duration::from_secs(60);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(24);

/// Counts the attempts at one request, which include reading its answer.
#[derive(Default)]
pub struct Attempts {
    retries: u32,
    waited: Duration,
}

impl Attempts {
    /// Waits until the next attempt is due, or returns `false` if there is to be none.
    pub async fn wait_after(&mut self, failure: &Failure) -> bool {
        let Some(pause) = self.pause_after(failure) else {
            return false;
        };
        // So that those who were refused together do not come back together.
        tokio::time::sleep(pause.mul_f32(1.0 + fastrand::f32() / 8.0)).await;
        true
    }

    fn pause_after(&mut self, failure: &Failure) -> Option<Duration> {
        let pause = (failure.retry_after).unwrap_or(FIRST_PAUSE * (1 << self.retries));
        self.retries += 1;
        self.waited += pause;
        (self.retries <= failure.retries && self.waited <= MOST_WAITING).then_some(pause)
    }
}

pub async fn persist<T, F: Future<Output = Result<T, Failure>>>(
    attempt: impl Fn() -> F,
) -> Result<T, Failure> {
    let mut attempts = Attempts::default();
    loop {
        match attempt().await {
            Err(failure) if attempts.wait_after(&failure).await => {}
            outcome => return outcome,
        }
    }
}

/// An answer that is no success, described by `words`.
pub fn refusal(response: &Response, words: String) -> Failure {
    let mut failure = ErrorKind::of_status(response.status().as_u16()).because(words);
    if failure.kind == ErrorKind::Unavailable {
        failure.retries = OF_BUSY_SERVER;
        failure.retry_after = retry_after(response.headers());
    }
    match failure.retry_after.filter(|wait| *wait > MOST_WAITING) {
        Some(wait) => failure.reworded(|it| format!("{it}, and asks to wait {} s", wait.as_secs())),
        None => failure,
    }
}

/// A date is measured by the server's own clock.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let date = |name| DateTimeParser::new().parse_timestamp(text(name)?).ok();
    let wait = match text(RETRY_AFTER)?.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let now = date(DATE).unwrap_or_else(Timestamp::now);
            (date(RETRY_AFTER)?.duration_since(now).try_into()).unwrap_or_default()
        }
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_unless_the_server_names_one() {
        for (name, retries, asked, want) in [
            (
                "busy",
                OF_BUSY_SERVER,
                None,
                &[250, 500, 1000, 2000, 4000, 8000][..],
            ),
            ("absent", OF_ABSENT_SERVER, None, &[250, 500, 1000]),
            ("told to wait", OF_BUSY_SERVER, Some(25), &[25_000, 25_000]),
            ("told to wait long", OF_BUSY_SERVER, Some(61), &[]),
            ("refused for good", 0, None, &[]),
        ] {
            let (mut failure, mut attempts) = (Failure::from(name), Attempts::default());
            (failure.retries, failure.retry_after) = (retries, asked.map(Duration::from_secs));
            let pauses = std::iter::from_fn(|| Some(attempts.pause_after(&failure)?.as_millis()));
            assert_eq!(Vec::from_iter(pauses), want, "{name}");
        }
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        for (value, want) in [
            ("7", Some(7)),
            ("Wed, 21 Oct 2015 07:28:30 GMT", Some(30)),
            ("Wed, 21 Oct 2015 07:00:00 GMT", Some(0)),
            ("18446744073709551615", Some(86_400)),
            ("soon", None),
        ] {
            let lines = [
                (RETRY_AFTER, value),
                (DATE, "Wed, 21 Oct 2015 07:28:00 GMT"),
            ];
            let headers = HeaderMap::from_iter(lines.map(|(name, it)| (name, it.parse().unwrap())));
            assert_eq!(
                retry_after(&headers),
                want.map(Duration::from_secs),
                "{value}"
            );
        }
    }
}
