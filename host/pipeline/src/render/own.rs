//! Keeps an app's `Plugins` and `WaitRules` documents apart from what templaters read and write.
//!
//! A templater's output may come from a stranger's chart, so it cannot choose plugins.

use belay_directives::{names_plugins, states_needs};
use belay_fetch::Source;
use belay_manifest::{Document, InputError, MAX_INPUT_BYTES, Reader, decode};

/// The documents of a file that holds nothing else. Any other source is for a templater
/// or the reader, which also report what is wrong with it.
pub fn documents(source: &Source) -> Option<Vec<Document>> {
    if source.is_directory() {
        return None;
    }
    let (name, bytes) = source.read(&mut { MAX_INPUT_BYTES }).ok()?.pop()?;
    let text = decode(&name, &bytes).ok()?;
    // Saves parsing most files twice.
    if !(text.contains("belay.dev") && (text.contains("Plugins") || text.contains("WaitRules"))) {
        return None;
    }
    let documents = Reader::new(false).objects(&name, &text).ok()?;
    let are_all_own = documents.iter().all(|it| states_needs(&it.object));
    (are_all_own && !documents.is_empty()).then_some(documents)
}

/// Puts `own` before `rendered`. A templater may repeat one, as it does if the file is
/// also in its directory.
pub fn join(own: &[Document], mut rendered: Vec<Document>) -> Result<Vec<Document>, InputError> {
    rendered.retain(|document| own.iter().all(|it| it.object != document.object));
    if let Some(document) = rendered.iter().find(|it| names_plugins(&it.object)) {
        return Err(document.origin.error(
            "a templater's output cannot name plugins; \
             put the `Plugins` document in a file of its own, and give that with -f",
        ));
    }
    rendered.splice(0..0, own.iter().cloned());
    Ok(rendered)
}
