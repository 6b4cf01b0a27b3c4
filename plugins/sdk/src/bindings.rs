//! Generated from the contract. Public only so that the export macros can reach it.
#![allow(missing_docs, clippy::too_many_arguments)]

pub use wait_rule::belay::plugin::{log, types};

pub mod wait_rule {
    wit_bindgen::generate!({
        path: "../../wit/v1",
        world: "wait-rule",
        additional_derives: [PartialEq, Eq],
        pub_export_macro: true,
        export_macro_name: "export_wait_rule_world",
        default_bindings_module: "belay_sdk::bindings::wait_rule",
    });
}

pub mod templater {
    wit_bindgen::generate!({
        path: "../../wit/v1",
        world: "templater",
        additional_derives: [PartialEq, Eq],
        pub_export_macro: true,
        export_macro_name: "export_templater_world",
        default_bindings_module: "belay_sdk::bindings::templater",
        with: {
            "belay:plugin/log@1.0.0": crate::bindings::wait_rule::belay::plugin::log,
            "belay:plugin/types@1.0.0": crate::bindings::wait_rule::belay::plugin::types,
        },
    });
}

pub mod reader {
    wit_bindgen::generate!({
        path: "../../wit/v1",
        world: "reader",
        additional_derives: [PartialEq, Eq],
        pub_export_macro: true,
        export_macro_name: "export_reader_world",
        default_bindings_module: "belay_sdk::bindings::reader",
        with: {
            "belay:plugin/log@1.0.0": crate::bindings::wait_rule::belay::plugin::log,
            "belay:plugin/types@1.0.0": crate::bindings::wait_rule::belay::plugin::types,
            "belay:plugin/errors@1.0.0": crate::bindings::templater::belay::plugin::errors,
            "belay:plugin/random@1.0.0": crate::bindings::templater::belay::plugin::random,
            "belay:plugin/source@1.0.0": crate::bindings::templater::belay::plugin::source,
            "belay:plugin/granted@1.0.0": crate::bindings::templater::belay::plugin::granted,
            "belay:plugin/extension@1.0.0": crate::bindings::templater::belay::plugin::extension,
        },
    });
}

/// Without this, a panic would reach the user as a bare trap.
pub fn forward_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or("no message");
        match panic.location() {
            Some(place) => log::abort(&format!("{message} (at {place})")),
            None => log::abort(message),
        }
    }));
}
