//! Shows the engine's events as they happen.
//!
//! In a pipe, each change of state is one plain line. On a terminal, what is done
//! scrolls up and what is still awaited is a tree below it, redrawn in place.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use belay_engine::Event;
use belay_manifest::{ObjectId, count, json_line};
use belay_readiness::{Report, State};
use console::{Style, Term, truncate_str};

use super::{eprint, live_tree};
use belay_report::{labelled, log_line, one_line, verdicts};

const REDRAW_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Progress(Arc<Mutex<Screen>>);

#[derive(Default)]
struct Screen {
    json: bool,
    /// For one app among many: its title, and the screen of them all.
    app: Option<(String, Progress)>,
    /// The line of each app that is under way.
    apps: BTreeMap<String, String>,
    /// A question is open, so lines wait.
    is_held: bool,
    /// Set on a terminal, for as long as the tree is drawn.
    terminal: Option<Term>,
    /// The last line said of each object.
    said: HashMap<ObjectId, String>,
    written: HashSet<ObjectId>,
    warned: HashSet<String>,
    awaited: BTreeMap<ObjectId, Report>,
    started: Option<Instant>,
    /// Lines that wait for the next redraw.
    backlog: String,
    drawn: usize,
}

impl Progress {
    pub fn new(json: bool, may_redraw: bool) -> Self {
        let is_live = |term: &Term| {
            may_redraw
                && !json
                && term.is_term()
                && std::env::var("TERM").is_ok_and(|name| name != "dumb")
        };
        let terminal = Some(Term::stderr()).filter(is_live);
        let progress = Self(Arc::new(Mutex::new(Screen {
            json,
            terminal: terminal.clone(),
            ..Screen::default()
        })));
        if terminal.is_some() {
            let painter = progress.clone();
            std::thread::spawn(move || {
                while painter.screen().redraw() {
                    std::thread::sleep(REDRAW_EVERY);
                }
            });
        }
        progress
    }

    fn screen(&self) -> MutexGuard<'_, Screen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For the lines of one app among many.
    pub fn under(&self, title: &str) -> Self {
        Self(Arc::new(Mutex::new(Screen {
            json: self.screen().json,
            app: Some((title.into(), self.clone())),
            ..Screen::default()
        })))
    }

    pub fn is_live(&self) -> bool {
        self.screen().terminal.is_some()
    }

    /// Without a line, the app is no longer under way.
    pub fn set_app(&self, title: &str, line: Option<String>) {
        let apps = &mut self.screen().apps;
        match line {
            Some(line) => apps.insert(title.into(), line),
            None => apps.remove(title),
        };
    }

    /// The last line of an app.
    pub fn end(&self, state: &str, detail: &str) {
        let mut screen = self.screen();
        if screen.json {
            let app = screen.app.as_ref().map(|it| &it.0);
            let state = state.replace(' ', "-");
            let event = serde_json::json!({"event": "ended", "app": app, "state": state, "message": detail});
            return eprint(&json_line(&event));
        }
        screen.say(&format!("{state:<11} {}\n", one_line(detail)));
    }

    /// Shows nothing for as long as `work` has the terminal.
    pub fn holding_back<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut screen = self.screen();
        let apps = std::mem::take(&mut screen.apps);
        screen.redraw();
        (screen.apps, screen.is_held) = (apps, true);
        drop(screen);
        let result = work();
        let mut screen = self.screen();
        screen.is_held = false;
        eprint(&std::mem::take(&mut screen.backlog));
        result
    }

    /// Clears the tree, as something else is about to be printed.
    pub fn clear(&self) {
        let mut screen = self.screen();
        (screen.awaited, screen.said, screen.written, screen.started) = Default::default();
        screen.redraw();
    }

    /// Clears the tree for good.
    pub fn close(&self) {
        let mut screen = self.screen();
        screen.awaited.clear();
        screen.apps.clear();
        screen.is_held = false;
        screen.redraw();
        screen.terminal = None;
    }

    pub fn show(&self, event: Event) {
        let mut screen = self.screen();
        if screen.json {
            let mut event = serde_json::json!(event);
            (screen.app.iter()).for_each(|it| event["app"] = it.0.as_str().into());
            return eprint(&json_line(&event));
        }
        match event {
            Event::Note { message } => {
                screen.say(&labelled("note:", Style::new().cyan(), &message))
            }
            Event::Warning { message } => screen.warn(message),
            Event::Wrote { id, op } => {
                screen.say(&line(&op.done(), Style::new(), &id, ""));
                screen.written.insert(id);
            }
            Event::Gone { id } => {
                screen.awaited.remove(&id);
                screen.say(&line("gone", Style::new().green(), &id, ""));
            }
            Event::Log(line) => screen.say(&format!("logs | {}", log_line(&line))),
            Event::Judged(report) => screen.judged(report),
        }
    }
}

impl Screen {
    fn say(&mut self, text: &str) {
        if let Some((title, all)) = &self.app {
            let title = one_line(title);
            let lines = text.lines().map(|it| format!("[{title}] {it}\n"));
            return all.screen().say(&String::from_iter(lines));
        }
        if self.is_held || (self.terminal.is_some() && (self.drawn > 0 || !self.backlog.is_empty()))
        {
            self.backlog += text
        } else {
            eprint(text)
        }
    }

    fn warn(&mut self, message: String) {
        if self.warned.insert(message.clone()) {
            self.say(&labelled("warning:", Style::new().yellow(), &message));
        }
    }

    fn judged(&mut self, report: Report) {
        report
            .unreadable
            .iter()
            .for_each(|reason| self.warn(reason.clone()));
        let (id, verdict) = (&report.id, &report.verdict);
        let text = line(
            &verdict.state.to_string(),
            verdicts::style(verdict.state),
            id,
            &verdict.message,
        );
        let before = self.said.insert(id.clone(), text.clone());
        // That an untouched object is still up, or that a ConfigMap exists, is no news.
        let is_given = before.is_none()
            && verdict.state == State::Ready
            && (!self.written.contains(id) || verdict.message.is_empty());
        let is_in_tree = self.terminal.is_some() && verdict.state == State::Progressing;
        if before.as_ref() != Some(&text) && !is_given && !is_in_tree {
            self.say(&text);
        }
        if verdict.state.is_done() {
            self.awaited.remove(id);
        } else if self.terminal.is_some() {
            self.awaited.insert(id.clone(), report);
        }
    }

    /// Returns whether there is still a terminal to draw on.
    fn redraw(&mut self) -> bool {
        let Some(terminal) = self.terminal.clone() else {
            return false;
        };
        let is_empty = self.awaited.is_empty() && self.apps.is_empty() && self.backlog.is_empty();
        if self.is_held || (self.drawn == 0 && is_empty) {
            return true;
        }
        let (height, width) = terminal.size();
        let width = usize::from(width).saturating_sub(1);
        let lines = self.tree(usize::from(height).saturating_sub(3).max(1), width);
        // One write, so that it does not flicker: up to the old tree, erase to the end, draw.
        let mut frame = if self.drawn > 0 {
            format!("\r\x1b[{}A\x1b[J", self.drawn)
        } else {
            String::new()
        };
        frame += &std::mem::take(&mut self.backlog);
        frame.extend(lines.iter().map(|line| format!("{line}\n")));
        self.drawn = lines.len();
        eprint(&frame);
        true
    }

    fn tree(&mut self, most_lines: usize, width: usize) -> Vec<String> {
        if self.awaited.is_empty() && self.apps.is_empty() {
            return Vec::new();
        }
        let seconds = self
            .started
            .get_or_insert_with(Instant::now)
            .elapsed()
            .as_secs();
        let heading = Style::new().for_stderr().bold().apply_to(format!(
            "Waiting for {} ({seconds} s)",
            match self.apps.len() {
                0 => count(self.awaited.len(), "object"),
                apps => count(apps, "app"),
            }
        ));
        let mut reports: Vec<_> = self.awaited.values().collect();
        reports.sort_by_key(|report| std::cmp::Reverse(report.verdict.state));
        let widest = self.apps.keys().map(String::len).max().unwrap_or_default();
        let apps = self.apps.iter().map(|(title, line)| {
            let line = format!(
                "  {:<widest$}  {}",
                one_line(title),
                one_line(line).replace('\t', " ")
            );
            truncate_str(&line, width, "…").into_owned()
        });
        let rows = reports
            .into_iter()
            .flat_map(|it| live_tree::rows(it, width));
        [truncate_str(&heading.to_string(), width, "…").into_owned()]
            .into_iter()
            .chain(apps)
            .chain(rows)
            .take(most_lines)
            .collect()
    }
}

fn line(word: &str, style: Style, id: &ObjectId, message: &str) -> String {
    let subject = if message.is_empty() {
        id.to_string()
    } else {
        format!("{id}: {message}")
    };
    format!(
        "{} {}\n",
        style.for_stderr().apply_to(format!("{word:<11}")),
        one_line(&subject)
    )
}
