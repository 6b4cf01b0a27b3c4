//! Calls components built for `belay:plugin@1.0.0`.
//!
//! The generated types stay in this module. A later contract gets a module
//! beside it that converts to the same public types.

mod convert;
mod imports;

use wasmtime::component::{Component, HasSelf, InstancePre, Linker};
use wasmtime::{Engine, Store};

use self::bindings::belay::plugin::types;
use self::bindings::exports::belay::plugin::{read, rule, template};
use crate::guest::Guest;
use crate::{
    CheckRequest, Problem, ReadRequest, ReaderDescription, RenderRequest, Rendered,
    RuleDescription, TemplaterDescription, Verdict, Want,
};

pub(crate) const VERSION: &str = "1.0.0";
const NO_EXTRA: &str = "{}";

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit/v1",
        inline: "
            package belay:host;
            world all {
                include belay:plugin/wait-rule@1.0.0;
                include belay:plugin/templater@1.0.0;
                include belay:plugin/reader@1.0.0;
            }
        ",
        world: "belay:host/all",
        imports: { default: trappable },
    });
}

pub(crate) fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    bindings::All::add_to_linker::<_, HasSelf<Guest>>(linker, |guest| guest)
}

/// A component with its imports resolved, ready to be instantiated.
pub(crate) struct Linked {
    pre: InstancePre<Guest>,
    rule: Option<rule::GuestIndices>,
    template: Option<template::GuestIndices>,
    read: Option<read::GuestIndices>,
}

impl Linked {
    pub(crate) fn new(linker: &Linker<Guest>, component: &Component) -> Result<Self, Problem> {
        let (engine, shape) = (linker.engine(), component.component_type());
        let exports: Vec<&str> = shape.exports(engine).map(|(name, _)| name).collect();
        let imports = shape.imports(engine).map(|(name, _)| name);
        if let Some(version) = (exports.iter().copied().chain(imports)).find_map(other_version) {
            return Err(Problem::Version(version.to_owned()));
        }
        let has = |name: &str| exports.contains(&format!("belay:plugin/{name}@{VERSION}").as_str());
        if !has("rule") && !has("template") && !has("read") {
            let reason = "it exports neither `rule` nor `template` nor `read`";
            return Err(Problem::Misfit(reason.into()));
        }
        let pre = linker.instantiate_pre(component).map_err(misfit)?;
        let rule = has("rule").then(|| rule::GuestIndices::new(&pre));
        let template = has("template").then(|| template::GuestIndices::new(&pre));
        let read = has("read").then(|| read::GuestIndices::new(&pre));
        Ok(Self {
            read: read.transpose().map_err(misfit)?,
            rule: rule.transpose().map_err(misfit)?,
            template: template.transpose().map_err(misfit)?,
            pre,
        })
    }

    pub(crate) fn engine(&self) -> &Engine {
        self.pre.engine()
    }

    pub(crate) fn interfaces(&self) -> (Vec<String>, Vec<String>) {
        let (engine, shape) = (self.engine(), self.pre.component().component_type());
        let imports = shape.imports(engine).map(|(name, _)| name.to_owned());
        let exports = shape.exports(engine).map(|(name, _)| name.to_owned());
        (imports.collect(), exports.collect())
    }

    pub(crate) fn describe_rule(
        &self,
        store: &mut Store<Guest>,
        config: &str,
    ) -> wasmtime::Result<Option<RuleDescription>> {
        if self.rule.is_none() {
            return Ok(None);
        }
        let answer = self.rule(store)?.call_describe(store, &config.to_owned())?;
        Ok(Some(answer.map_err(failed)?.into()))
    }

    pub(crate) fn describe_templater(
        &self,
        store: &mut Store<Guest>,
    ) -> wasmtime::Result<Option<TemplaterDescription>> {
        if self.template.is_none() {
            return Ok(None);
        }
        Ok(Some(self.template(store)?.call_describe(store)?.into()))
    }

    pub(crate) fn describe_reader(
        &self,
        store: &mut Store<Guest>,
    ) -> wasmtime::Result<Option<ReaderDescription>> {
        if self.read.is_none() {
            return Ok(None);
        }
        Ok(Some(self.reader(store)?.call_describe(store)?.into()))
    }

    pub(crate) fn read(
        &self,
        store: &mut Store<Guest>,
        request: ReadRequest,
    ) -> wasmtime::Result<String> {
        let answer = self.reader(store)?.call_read(store, &request.into())?;
        Ok(answer.map_err(failed)?.stack)
    }

    /// Also whether the rule wants the same for every object.
    pub(crate) fn related(
        &self,
        store: &mut Store<Guest>,
        object: &str,
        config: &str,
    ) -> wasmtime::Result<(Vec<Want>, bool)> {
        let request = rule::RelatedRequest {
            object: object.to_owned(),
            config: config.to_owned(),
            extra: NO_EXTRA.into(),
        };
        let answer = self.rule(store)?.call_related(store, &request)?;
        let answer = answer.map_err(failed)?;
        let extra: serde_json::Value = serde_json::from_str(&answer.extra).unwrap_or_default();
        Ok((convert::all(answer.wants), extra["sameForAll"] == true))
    }

    pub(crate) fn check(
        &self,
        store: &mut Store<Guest>,
        request: CheckRequest,
        config: &str,
    ) -> wasmtime::Result<Option<Verdict>> {
        let request = convert::check_request(request, config);
        let answer = self.rule(store)?.call_check(store, &request)?;
        Ok(answer.map_err(failed)?.verdict.map(Into::into))
    }

    pub(crate) fn render(
        &self,
        store: &mut Store<Guest>,
        request: RenderRequest,
    ) -> wasmtime::Result<Rendered> {
        let answer = self.template(store)?.call_render(store, &request.into())?;
        Ok(answer.map_err(failed)?.into())
    }

    fn rule(&self, store: &mut Store<Guest>) -> wasmtime::Result<rule::Guest> {
        let indices = self.rule.as_ref().ok_or(Problem::NotARule)?;
        let instance = self.pre.instantiate(&mut *store)?;
        Ok(indices.load(store, &instance).map_err(misfit)?)
    }

    fn reader(&self, store: &mut Store<Guest>) -> wasmtime::Result<read::Guest> {
        let indices = self.read.as_ref().ok_or(Problem::NotAReader)?;
        let instance = self.pre.instantiate(&mut *store)?;
        Ok(indices.load(store, &instance).map_err(misfit)?)
    }

    fn template(&self, store: &mut Store<Guest>) -> wasmtime::Result<template::Guest> {
        let indices = self.template.as_ref().ok_or(Problem::NotATemplater)?;
        let instance = self.pre.instantiate(&mut *store)?;
        Ok(indices.load(store, &instance).map_err(misfit)?)
    }
}

/// The version in the name of a Belay interface, unless it is this one.
fn other_version(interface: &str) -> Option<&str> {
    let (_, version) = interface.strip_prefix("belay:plugin/")?.split_once('@')?;
    (version != VERSION).then_some(version)
}

fn misfit(error: wasmtime::Error) -> Problem {
    Problem::Misfit(format!("{error:#}"))
}

fn failed(failure: types::Failure) -> Problem {
    Problem::Failed(failure.into())
}
