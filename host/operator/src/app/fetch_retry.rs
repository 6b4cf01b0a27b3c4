//! When to try an App again whose source could not be fetched.

use std::time::Duration;

use belay_fetch::ErrorKind::{Login, Setting, Unavailable};

use crate::runtime::Requeue;

/// `None` if the usual backoff will do.
pub fn after(error: &anyhow::Error, failures: u32, period: Duration) -> Option<Requeue> {
    let error = (error.chain()).find_map(|it| it.downcast_ref::<belay_fetch::Error>())?;
    match (error.kind(), error.retry_after()) {
        (_, Some(wait)) if wait > Duration::from_secs(2) => {
            Some(Requeue::sync(wait.min(Duration::from_hours(1))))
        }
        (Unavailable, _) => Some(Requeue::backoff(
            failures,
            period.min(Duration::from_mins(1)),
        )),
        // Servers lock an account out after many wrong passwords. A changed Secret is seen at once.
        (Login | Setting, _) => Some(Requeue::backoff(u32::MAX, period)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use belay_fetch::ErrorKind::NotFound;

    use super::*;

    #[test]
    fn the_kind_of_failure_decides() {
        let cases = [
            ("down for long", Unavailable, None, 20, 45..=60),
            ("rate-limited", Unavailable, Some(900), 1, 900..=990),
            ("a wrong password", Login, None, 1, 225..=300),
            ("yet to be published", NotFound, None, 1, 0..=0),
        ];
        for (name, kind, asked, failures, want) in cases {
            let mut problem = kind.because(name);
            problem.retry_after = asked.map(Duration::from_secs);
            let error = anyhow::Error::new(belay_fetch::Error::Download {
                name: name.into(),
                problem,
            });
            let seconds = match after(
                &error.context("spec.fetch[0]"),
                failures,
                Duration::from_hours(1),
            ) {
                Some(Requeue::After(delay)) => delay.as_secs(),
                _ => 0,
            };
            assert!(want.contains(&seconds), "{name}: {seconds}");
        }
    }
}
