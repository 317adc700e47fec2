//! Writing a sample that has gained a field.

use dwell_format::record::HEADER_SIZE;
use dwell_format::{Attr, Malformed, Sample, Words};

/// Enough for a period, and for the padding that the other fields may gain.
const ROOM: usize = 32;

/// Appends a sample. If it has outgrown its record, the far end of its stack copy or call chain makes room.
pub(crate) fn write_grown(sample: &Sample, attr: &Attr, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let user_stack = &sample.user_stack[..sample.user_stack.len().saturating_sub(ROOM)];
    let callchain = Words(&sample.callchain.0[..sample.callchain.len().saturating_sub(ROOM / 8)]);
    let is_written = sample.try_write(attr, out)
        || Sample { user_stack, ..*sample }.try_write(attr, out)
        || Sample { user_stack, callchain, aux: &[], ..*sample }.try_write(attr, out);
    is_written.then_some(()).ok_or(Malformed { at: HEADER_SIZE, expected: "a sample with room for a period" })
}
