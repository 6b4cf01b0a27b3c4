//! Paths, with `/` as the separator.

use belay_go::path::{base, clean};

use super::call::{text, truth};
use super::{Function, fixed};
use crate::template::Param::Str;

pub const FUNCTIONS: &[Function] = &[
    fixed("base osBase", &[Str], |c| text(base(&c.str(0)))),
    fixed("clean osClean", &[Str], |c| text(clean(&c.str(0)))),
    fixed("dir osDir", &[Str], |c| {
        text(clean(
            c.str(0).trim_end_matches(|character| character != '/'),
        ))
    }),
    fixed("ext osExt", &[Str], |c| {
        let path = c.str(0);
        text(
            path.rfind(['.', '/'])
                .map(|at| &path[at..])
                .filter(|end| end.starts_with('.'))
                .unwrap_or(""),
        )
    }),
    fixed("isAbs osIsAbs", &[Str], |c| {
        truth(c.bytes(0).starts_with(b"/"))
    }),
];
