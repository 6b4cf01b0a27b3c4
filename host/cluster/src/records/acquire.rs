//! Waits for an app's lock, and takes it.

use std::time::{Duration, Instant, SystemTime};

use jiff::Timestamp;

use super::head::{Claim, Head};
use super::lock::EXPIRE_AFTER;
use super::{Lock, Store, nonce};
use crate::Error;

const LOOK_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
pub struct LockOptions {
    /// Shown to those who wait, and kept in the history.
    pub who: String,
    pub timeout: Duration,
    /// Ask the holder to stop rather than wait for it to finish.
    pub take: bool,
}

impl Store {
    /// The head, once no living run holds it. `on_wait` is told of each holder.
    pub async fn wait_until_free(
        &self,
        options: &LockOptions,
        on_wait: &(dyn Fn(&str) + Sync),
    ) -> Result<Head, Error> {
        self.outwait(None, Instant::now() + options.timeout, on_wait)
            .await
    }

    /// With `taker`, asks each holder to stop, and ends too when the lock is handed over.
    async fn outwait(
        &self,
        taker: Option<&Claim>,
        deadline: Instant,
        on_wait: &(dyn Fn(&str) + Sync),
    ) -> Result<Head, Error> {
        let mut last: Option<(Claim, Instant)> = None;
        loop {
            let asked = Instant::now();
            let mut head = self.head().await?;
            let Some(claim) = head
                .claim
                .clone()
                .filter(|claim| taker.is_none_or(|ours| ours.token != claim.token))
            else {
                return Ok(head);
            };
            match &last {
                Some((seen, since)) if *seen == claim => {
                    if asked.duration_since(*since) >= EXPIRE_AFTER {
                        return Ok(head);
                    }
                }
                _ => {
                    if last.is_none_or(|(seen, _)| seen.token != claim.token) {
                        on_wait(&claim.describe());
                    }
                    last = Some((claim.clone(), Instant::now()));
                }
            }
            if taker.is_some() && head.taker.is_none() {
                head.taker = taker.cloned();
                self.swap(&mut head).await?;
            }
            if Instant::now() >= deadline {
                return Err(Error::Locked {
                    app: self.app.name.clone(),
                    holder: claim.describe(),
                });
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Takes the lock. `seen` is from [`Self::wait_until_free`] or, with `options.take`, any head.
    pub async fn lock(
        &self,
        seen: &Head,
        options: &LockOptions,
        on_wait: &(dyn Fn(&str) + Sync),
    ) -> Result<Lock, Error> {
        self.cluster.check_version().await?;
        let claim = Claim {
            token: nonce(),
            who: options.who.clone(),
            since: Timestamp::now(),
            beat: 0,
        };
        let deadline = Instant::now() + options.timeout;
        let mut undisturbed = !options.take || seen.claim.is_none();
        let mut head = seen.clone();
        loop {
            if !undisturbed {
                head = self
                    .outwait(options.take.then_some(&claim), deadline, on_wait)
                    .await?;
            }
            let renewed = (Instant::now(), SystemTime::now());
            // Handed over or not, a write of our own starts the time in which we may write.
            let beat = head
                .claim
                .as_ref()
                .map_or(0, |last| last.beat.wrapping_add(1));
            (head.claim, head.taker) = (
                Some(Claim {
                    beat,
                    ..claim.clone()
                }),
                None,
            );
            let sent = head.claim.clone();
            if !self.swap(&mut head).await? {
                // An attempt whose answer was lost may have been the one that changed it.
                head = self.head().await?;
            }
            if head.claim == sent {
                return Ok(Lock::start(self, head, claim.token, renewed, undisturbed));
            }
            undisturbed = false;
        }
    }
}
