//! Call chains, as lists of dictionaries. Each frame's is made once.

use dwell_format::Sample;
use dwell_replay::{Batch, FrameId, Function, Hit, Tables};
use dwell_symbols::{Binding, SourceFrame};
use hashbrown::HashMap;

use crate::pickle::{Memo, Pickle};

pub(crate) struct Frames {
    shows_inlined: bool,
    /// For each frame at each address, where its dictionaries are in `memos`.
    known: HashMap<(FrameId, u64), (u32, u32)>,
    memos: Vec<Memo>,
}

impl Frames {
    pub fn new(shows_inlined: bool) -> Self {
        Self { shows_inlined, known: HashMap::new(), memos: Vec::new() }
    }

    pub fn put_chain(
        &mut self,
        pickle: &mut Pickle,
        batch: &Batch,
        hit: &Hit,
        sample: &Sample,
        tables: &Tables,
    ) {
        pickle.begin();
        for (&frame, address) in batch.frames(hit).iter().zip(batch.addresses(hit, sample)) {
            match self.known.get(&(frame, address)) {
                Some(&(from, to)) => {
                    self.memos[from as usize..to as usize].iter().for_each(|&it| _ = pickle.recall(it))
                }
                None => self.put_new(pickle, frame, address, tables),
            }
        }
        pickle.list();
    }

    /// One dictionary for each inlined function, and one for the function that holds them.
    fn put_new(&mut self, pickle: &mut Pickle, frame: FrameId, address: u64, tables: &Tables) {
        let (from, function) = (self.memos.len() as u32, tables.function_of(frame));
        let sources =
            if self.shows_inlined && function.is_some() { tables.source_of(frame) } else { Vec::new() };
        for depth in 0..sources.len().max(1) {
            pickle.begin().key("ip").integer(address);
            if let Some(function) = &function {
                let inlined = sources.get(depth).filter(|_| depth + 1 < sources.len());
                let name = inlined.and_then(|source| source.function.as_ref());
                let name =
                    tables.shown(function.id.dso, name.map_or(function.symbol, |name| name.as_bytes()));
                put_function(pickle, function, &name, sources.get(depth));
            }
            if let Some(dso) = tables.frame(frame).dso {
                pickle.key("dso").name(&tables.dso(dso).path);
            }
            self.memos.push(pickle.dictionary().remember());
        }
        self.known.insert((frame, address), (from, self.memos.len() as u32));
    }
}

fn put_function(pickle: &mut Pickle, function: &Function, name: &[u8], source: Option<&SourceFrame>) {
    pickle.key("sym").begin().key("start").integer(function.start);
    pickle.key("end").integer(function.start.saturating_add(function.size));
    pickle.key("binding").integer(elf_binding(function.binding)).key("name").name(name).dictionary();
    pickle.key("sym_off").integer(function.offset);
    if let Some(SourceFrame { file: Some(file), line: Some(line), .. }) = source {
        pickle.key("sym_srcline").text(format!("{}:{line}", file.rsplit('/').next().unwrap_or(file)));
    }
}

pub(crate) fn elf_binding(binding: Binding) -> u8 {
    match binding {
        Binding::Local => 0,
        Binding::Global => 1,
        Binding::Weak => 2,
    }
}
