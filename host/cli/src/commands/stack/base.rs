//! `--base`, which compares the working tree with an earlier commit and needs no cluster.

use anyhow::{Result, ensure};
use belay_manifest::count;
use belay_report::BranchView;
use belay_stack::base::{Comparison, Question};

use super::Exit;
use super::preview::end;
use crate::args::Format;
use crate::args::stack::{Base, Diff, StackInput};
use crate::{Session, show};

impl Base {
    /// `None` without `--base`.
    pub async fn compare(
        &self,
        input: &StackInput,
        session: &Session,
    ) -> Result<Option<Comparison>> {
        let Some(reference) = &self.base else {
            return Ok(None);
        };
        let question = Question {
            request: &input.request(input.environment()?, true, session)?,
            reference,
            selectors: &input.selectors,
            with_needs: input.include_needs,
            allows_logins: self.allow_logins,
        };
        let comparison =
            Comparison::make(&question, &input.sources(session)?, &session.events).await?;
        if session.is_verbose() {
            let apps = count(comparison.rendered, "app");
            (session.events).note(format!(
                "ran the templaters of {apps}, and had the rest in the cache"
            ));
        }
        Ok(Some(comparison))
    }
}

pub fn show(comparison: &Comparison, args: &Diff, session: &Session) -> Result<Exit> {
    let view = BranchView {
        comparison,
        lines_around: usize::try_from(args.display.diff_context).ok(),
    };
    match args.format {
        _ if session.json => show::print_json(&view.json())?,
        Format::Markdown => show::print(&view.markdown())?,
        Format::Text => show::print(&view.text())?,
    }
    let differences = comparison.differences.iter();
    let failures =
        differences.filter_map(|it| Some(format!("{}: {}", it.app.title(), it.error.as_ref()?)));
    end(&Vec::from_iter(failures))?;
    ensure!(
        comparison.conflicts.is_empty(),
        "a deploy would refuse what two apps render: {}",
        count(comparison.conflicts.len(), "conflict")
    );
    Ok(
        match (
            args.display.diff_exit_status,
            comparison.differences.is_empty(),
        ) {
            (false, _) => Exit::Success,
            (true, true) => Exit::NoChanges,
            (true, false) => Exit::Changes,
        },
    )
}
