//! Decides whether a failed request is sent again. Nothing else retries a request.

use std::time::Duration;

use crate::Error;

/// Long enough for an API server to restart.
const OUTAGE: Duration = Duration::from_secs(90);
/// A server that keeps answering with an error is up, and unlikely to change its mind.
const SERVER_ERROR: Duration = Duration::from_secs(15);
/// A cluster that has never answered is more likely misnamed than restarting.
const FIRST_CONTACT: Duration = Duration::from_secs(5);
const FIRST_CONTACT_TRIES: u32 = 4;
/// A restarted server refuses everyone until it has loaded its roles. Counted from its first answer.
const WARM_UP: Duration = Duration::from_secs(20);

pub struct Attempts {
    pub count: u32,
    pub elapsed: Duration,
    pub has_answered: bool,
    pub since_recovery: Option<Duration>,
    pub retry_after: Option<Duration>,
}

/// How long to pause before the next attempt, if there is to be one.
pub fn pause(error: &Error, attempts: &Attempts) -> Option<Duration> {
    let warming_up = attempts.since_recovery.is_some_and(|since| since < WARM_UP);
    let patience = match error {
        Error::Unreachable { .. } if attempts.has_answered => OUTAGE,
        Error::Unreachable { .. } if attempts.count < FIRST_CONTACT_TRIES => FIRST_CONTACT,
        // What has given credentials before may only have lost its own network for a moment.
        Error::Login { .. } if attempts.has_answered => SERVER_ERROR,
        Error::Refused { refusal, .. } => match refusal.code {
            _ if refusal.is_malformed_object() || refusal.is_unreachable_webhook() => return None,
            _ if refusal.is_version_on_create() => return None,
            _ if refusal.message.contains("denied the request") => return None,
            429 | 502..=504 => OUTAGE,
            // The request may have spent all of the outage waiting already.
            code if warming_up && (code == 500 || refusal.is_lack_of_rights()) => OUTAGE + WARM_UP,
            500 => SERVER_ERROR,
            _ => return None,
        },
        _ => return None,
    };
    let backoff = Duration::from_millis(50 << attempts.count.min(5));
    (attempts.elapsed < patience).then(|| {
        attempts
            .retry_after
            .map_or(backoff, |asked| asked.clamp(backoff, SERVER_ERROR))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Refusal;

    #[test]
    fn retries_only_what_can_change() {
        let refused = |code, message: &str| Error::Refused {
            action: String::new(),
            refusal: Refusal {
                code,
                message: message.into(),
                ..Refusal::default()
            },
        };
        let down = || Error::Unreachable {
            server: String::new(),
            action: String::new(),
            cause: String::new(),
            obstacle: crate::Obstacle::Network,
        };
        let no_login = || Error::Login {
            server: String::new(),
            problem: String::new(),
            hint: "",
        };
        let rights = "pods is forbidden: User \"a\" cannot list resource";
        let cases = [
            ("throttled", refused(429, ""), 1, true, None, true),
            (
                "throttled for too long",
                refused(429, ""),
                100,
                true,
                None,
                false,
            ),
            (
                "etcd hiccup",
                refused(500, "leader changed"),
                1,
                true,
                None,
                true,
            ),
            (
                "misspelt field",
                refused(500, "failed to create typed patch object"),
                0,
                true,
                None,
                false,
            ),
            (
                "denial with an odd code",
                refused(500, "admission webhook \"a\" denied the request"),
                0,
                true,
                None,
                false,
            ),
            ("invalid", refused(422, ""), 0, true, None, false),
            ("forbidden", refused(403, rights), 0, true, None, false),
            (
                "forbidden just after a restart",
                refused(403, rights),
                0,
                true,
                Some(2),
                true,
            ),
            (
                "forbidden just after a slow restart",
                refused(403, rights),
                60,
                true,
                Some(2),
                true,
            ),
            (
                "forbidden long after a restart",
                refused(403, rights),
                0,
                true,
                Some(30),
                false,
            ),
            (
                "not ready just after a slow restart",
                refused(500, ""),
                60,
                true,
                Some(2),
                true,
            ),
            ("broken for long", refused(500, ""), 60, true, None, false),
            ("no login from the start", no_login(), 0, false, None, false),
            (
                "a login that is not renewed",
                no_login(),
                1,
                true,
                None,
                true,
            ),
            ("restarting", down(), 30, true, Some(0), true),
            ("dropped at first contact", down(), 1, false, Some(0), true),
            ("never reached", down(), 10, false, Some(0), false),
        ];
        for (name, error, elapsed, has_answered, since_recovery, want) in cases {
            let (elapsed, since_recovery) = (
                Duration::from_secs(elapsed),
                since_recovery.map(Duration::from_secs),
            );
            let attempts = Attempts {
                count: 1,
                elapsed,
                has_answered,
                since_recovery,
                retry_after: None,
            };
            assert_eq!(pause(&error, &attempts).is_some(), want, "{name}");
        }
    }
}
