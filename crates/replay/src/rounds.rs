//! Reading and ordering records, on a thread of their own.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use dwell_format::{Error, Header, Ordered, Reader, Round, Skipped};

/// What the reading thread sends.
pub enum Message<T = ()> {
    /// Records in the order of time, the header as far as they have made it, and what was prepared of them.
    Round(Round, Arc<Header>, T),
    /// The last message.
    End(Ending),
}

/// How the reading ended.
pub struct Ending {
    /// The whole header.
    pub header: Arc<Header>,
    /// What was not understood.
    pub skipped: Skipped,
    /// How many records came too late to be put in order.
    pub late: u64,
    /// Why it ended early, if it did.
    pub fault: Option<Error>,
}

/// Starts reading, up to `ahead` rounds before the receiver. The thread ends when that is dropped.
pub fn spawn(reader: Reader, ahead: usize) -> std::io::Result<Receiver<Message>> {
    spawn_preparing(reader, ahead, |_, _| ())
}

/// As [`spawn`], with more work for that thread to do on each round.
pub fn spawn_preparing<T: Send + 'static>(
    reader: Reader,
    ahead: usize,
    prepare: impl Fn(&Round, &Header) -> T + Send + 'static,
) -> std::io::Result<Receiver<Message<T>>> {
    let (sender, receiver) = sync_channel(ahead);
    std::thread::Builder::new().name("read".into()).spawn(move || read(reader, prepare, &sender))?;
    Ok(receiver)
}

fn read<T>(
    mut reader: Reader,
    prepare: impl Fn(&Round, &Header) -> T,
    sender: &SyncSender<Message<T>>,
) -> Option<()> {
    let mut ordered = Ordered::new(reader.has_rounds());
    let send_ready = |ordered: &mut Ordered, header: &Arc<Header>| {
        std::iter::from_fn(|| ordered.pop()).try_for_each(|round| {
            let prepared = prepare(&round, header);
            sender.send(Message::Round(round, header.clone(), prepared)).ok()
        })
    };
    let fault = loop {
        match reader.next_chunk() {
            Ok(Some(chunk)) => ordered.push(chunk, reader.header()),
            Ok(None) => break None,
            Err(fault) => break Some(fault),
        }
        send_ready(&mut ordered, reader.header())?;
    };
    ordered.finish();
    send_ready(&mut ordered, reader.header())?;
    let ending =
        Ending { header: reader.header().clone(), skipped: reader.skipped(), late: ordered.late(), fault };
    sender.send(Message::End(ending)).ok()
}
