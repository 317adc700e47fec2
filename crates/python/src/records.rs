//! The handlers of records that are not samples.

use dwell_format::{Body, Misc, Record, SampleId, Task};

use crate::Link;
use crate::pickle::Pickle;

/// The machine of a sample that was not taken in a guest.
const HOST_MACHINE: i32 = -1;

/// Calls the script's handler of a record, and says whether it has one.
pub(crate) fn call(link: &mut Link, record: Record, body: &Body, id: &SampleId) -> bool {
    let cpu = id.cpu.map_or(-1, u32::cast_signed);
    let mut call = |handler, arguments: &dyn Fn(&mut Pickle) -> &mut Pickle| {
        link.has(handler).then(|| link.call(handler, None, |pickle| _ = arguments(pickle))).is_some()
    };
    match *body {
        // The first three are the record's own, and so are right whatever its trailer holds.
        Body::Throttle(at) | Body::Unthrottle(at) => {
            let handler = if matches!(body, Body::Throttle(_)) { "throttle" } else { "unthrottle" };
            call(handler, &|pickle| {
                put_task(pickle.integer(at.time.0).integer(at.id).integer(at.stream_id).integer(cpu), id.task)
            })
        }
        Body::Lost { count: count @ 1.., .. } => {
            call("lost", &|pickle| pickle.integer(id.time.0).integer(count).integer(cpu))
        }
        Body::Switch | Body::SwitchCpuWide { .. } => call("context_switch", &|pickle| {
            let other = if let Body::SwitchCpuWide { other } = *body { other } else { Task::NONE };
            let is_out = record.misc().has(Misc::SWITCH_OUT);
            put_task(put_task(pickle.integer(id.time.0).integer(cpu), id.task), other).integer(HOST_MACHINE);
            // A guest's process and virtual CPU come last.
            pickle
                .flag(is_out)
                .flag(is_out && record.misc().has(Misc::SWITCH_OUT_PREEMPT))
                .integer(0)
                .integer(-1)
        }),
        _ => false,
    }
}

fn put_task(pickle: &mut Pickle, task: Task) -> &mut Pickle {
    pickle.integer(task.pid.0).integer(task.tid.0)
}
