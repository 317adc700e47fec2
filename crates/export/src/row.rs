//! What the formats share that have a row for each sample.

use std::io;

use dwell_analysis::profile::{Function, FunctionId, Sample};

use crate::Origin;

/// A format that is written as the recording is read.
pub trait Rows {
    /// Adds a sample.
    fn add(&mut self, sample: &Sample, origin: &Origin) -> io::Result<()>;

    /// Writes what is left.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// Each function's name and binary as a format has them, made once.
pub(crate) struct Encoded<T>(Vec<[T; 2]>);

impl<T> Encoded<T> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// The names of a sample's stack, outermost first, and the name and binary of its last function.
    pub fn of<'a>(
        &'a mut self,
        sample: &'a Sample,
        encode: fn(&[u8]) -> T,
    ) -> (impl Iterator<Item = &'a T>, &'a [T; 2]) {
        let new = sample.names.functions()[self.0.len()..].iter();
        self.0.extend(new.map(|Function { name, binary, .. }| [encode(name), encode(binary)]));
        let encoded = |location| {
            let FunctionId(function) = sample.names.location(location).function;
            &self.0[function as usize]
        };
        (
            sample.stack.iter().map(move |&location| &encoded(location)[0]),
            encoded(sample.stack[sample.stack.len() - 1]),
        )
    }
}
