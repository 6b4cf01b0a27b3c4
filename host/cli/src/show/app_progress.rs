//! Shows the events of one app among many.
//!
//! In a pipe they are the usual lines, under the app's name. On a terminal the app has one line,
//! which says what it last wrote or what holds it up.

use std::collections::BTreeMap;

use belay_engine::Event;
use belay_manifest::ObjectId;
use belay_readiness::State;

use super::Progress;

pub struct AppProgress {
    title: String,
    /// Of the whole run.
    screen: Progress,
    lines: Progress,
    awaited: BTreeMap<ObjectId, (State, String)>,
}

impl AppProgress {
    pub fn new(title: &str, screen: &Progress) -> Self {
        Self {
            title: title.into(),
            screen: screen.clone(),
            lines: screen.under(title),
            awaited: BTreeMap::new(),
        }
    }

    pub fn show(&mut self, event: Event) {
        if !self.screen.is_live() {
            return self.lines.show(event);
        }
        let latest = match event {
            Event::Wrote { id, op } => format!("{} {id}", op.done()),
            Event::Gone { id } => {
                self.awaited.remove(&id);
                format!("gone {id}")
            }
            Event::Judged(report) if report.verdict.state.is_done() => {
                self.awaited.remove(&report.id);
                format!("{} {}", report.verdict.state, report.id)
            }
            Event::Judged(report) => {
                let verdict = report.verdict;
                self.awaited
                    .insert(report.id, (verdict.state, verdict.message));
                String::new()
            }
            said => return self.lines.show(said),
        };
        let worst = self.awaited.iter().max_by_key(|it| it.1.0);
        let line = worst.map_or(latest, |(id, (state, message))| {
            format!("{state} {id}: {message}")
        });
        self.screen.set_app(&self.title, Some(line));
    }
}
