//! Which line of a template wrote each part of its output.

/// Past this many, the rest of an output counts as written where the last was.
const MOST_MARKS: usize = 1 << 20;

/// In the order of the output. What an `include` writes counts as written by its action.
#[derive(Default)]
pub struct Trace(Vec<Mark>);

struct Mark {
    output: usize,
    source: usize,
    /// Whether the output from here on is the source's own text.
    is_copied: bool,
}

impl Trace {
    /// For a file that is its own output.
    pub fn of_plain_file() -> Self {
        let mut trace = Self::default();
        trace.mark(0, 0, true);
        trace
    }

    pub(super) fn mark(&mut self, output: usize, source: usize, is_copied: bool) {
        self.0.pop_if(|last| last.output == output);
        if self.0.len() < MOST_MARKS {
            self.0.push(Mark {
                output,
                source,
                is_copied,
            });
        }
    }

    /// Allows for `length` bytes having been cut from the output at each of `places`.
    pub(super) fn cut(&mut self, places: &[usize], length: usize) {
        for mark in &mut self.0 {
            let before = places.partition_point(|place| place + length <= mark.output);
            mark.output -= before * length;
        }
    }

    /// The offset in the source for one in the output.
    pub fn source_of(&self, output: usize) -> usize {
        let passed = &self.0[..self.0.partition_point(|mark| mark.output <= output)];
        passed.last().map_or(0, |mark| match mark.is_copied {
            true => mark.source + (output - mark.output),
            false => mark.source,
        })
    }
}
