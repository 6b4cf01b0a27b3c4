//! The previous templater's output, as resources of the kustomization.

use std::rc::Rc;

use belay_sdk::template::TextFile;

use crate::Result;
use crate::provenance::Origin;
use crate::resource::{ANNOTATIONS, Resource, open_lists};
use crate::schema::Schema;
use crate::source::Source;
use crate::yaml::{self, Duplicates, Node};

const OUR_PREFIX: &str = "belay.dev/";

#[derive(Default)]
pub struct Previous {
    pub resources: Vec<Resource>,
    /// Documents that Kustomize would refuse, such as kapp's `Config`. They go on unchanged.
    pub others: Vec<TextFile>,
}

impl Previous {
    pub fn read(files: &[TextFile], schema: &Schema) -> Result<Self> {
        let mut previous = Self::default();
        for file in files {
            let source = Source::new(&file.name, file.text.trim_start_matches('\u{feff}'));
            let origin = Rc::new(Origin::default().join(&file.name));
            previous.add(&source, &origin, schema)?;
        }
        Ok(previous)
    }

    pub fn add(&mut self, source: &Rc<Source>, origin: &Rc<Origin>, schema: &Schema) -> Result<()> {
        for body in open_lists(source, yaml::parse(source, Duplicates::KeepLast)?)? {
            let has = |path| !body.text(path).is_empty();
            if !has(&["kind"])
                || !(has(&["metadata", "name"]) || has(&["metadata", "generateName"]))
            {
                self.others.push(TextFile::new(
                    source.place(1).file(),
                    yaml::emit(&body, Vec::new()),
                ));
                continue;
            }
            let mut ours = body.spellings(ANNOTATIONS);
            ours.retain(|key, _| key.starts_with(OUR_PREFIX));
            let place = source.place(body.layout.line);
            let mut resource = Resource::new(body, place, origin.clone(), schema);
            resource.history.inherited = Some(ours);
            self.resources.push(resource);
        }
        Ok(())
    }
}

/// A patch that replaces all annotations must not turn a hook into an ordinary object.
pub fn restore_annotations(resource: &mut Resource) {
    for (key, value) in resource.history.inherited.iter().flatten() {
        let annotation = resource.body.make(&["metadata", "annotations", key]);
        if annotation.is_null() {
            *annotation = Node::string(value);
        }
    }
}
