//! Spreads requests over as few connections as can carry them.
//!
//! An API server allows 100 streams on an HTTP/2 connection, and a request beyond those waits for
//! one to end, which a watch does only after an hour.

use std::sync::{Arc, Mutex, PoisonError};

use http_body_util::BodyExt;
use hyper::body::Body;

const STREAMS_PER_CONNECTION: usize = 90;

pub struct ConnectionPool<C, F> {
    /// Each counter has one more reference than its connection has streams.
    connections: Mutex<Vec<(C, Arc<()>)>>,
    open: F,
}

/// One stream of a connection, until it is dropped.
pub struct StreamSlot(Arc<()>);

impl<C: Clone, F: Fn() -> C> ConnectionPool<C, F> {
    pub fn new(open: F) -> Self {
        let connections = Mutex::default();
        Self { connections, open }
    }

    pub fn take(&self) -> (C, StreamSlot) {
        let mut connections = self
            .connections
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let has_room =
            |(_, streams): &&(C, Arc<()>)| Arc::strong_count(streams) <= STREAMS_PER_CONNECTION;
        let (client, streams) = connections
            .iter()
            .find(has_room)
            .cloned()
            .unwrap_or_else(|| {
                let connection = ((self.open)(), Arc::new(()));
                connections.push(connection.clone());
                connection
            });
        (client, StreamSlot(streams))
    }
}

impl StreamSlot {
    pub fn held_by<B: Body>(self, body: B) -> impl Body<Data = B::Data, Error = B::Error> {
        body.map_frame(move |frame| {
            let _held = &self.0;
            frame
        })
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_connection_is_opened_only_when_the_others_are_full() {
        let opened = Cell::new(0);
        let pool = ConnectionPool::new(|| opened.replace(opened.get() + 1));
        let mut taken: Vec<_> = (0..STREAMS_PER_CONNECTION).map(|_| pool.take()).collect();
        assert!(taken.iter().all(|(connection, _)| *connection == 0));
        assert_eq!(pool.take().0, 1);
        taken.pop();
        assert_eq!((pool.take().0, opened.get()), (0, 2));
    }
}
