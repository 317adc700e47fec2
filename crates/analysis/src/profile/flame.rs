//! Stacks merged into a tree by name: a flame graph, or with a baseline a differential one.

use hashbrown::HashMap;

use super::{Profile, State};

/// A tree whose first block is its root. A block comes after its parent.
#[derive(Debug)]
pub struct Flame {
    blocks: Vec<Block>,
    names: Vec<Vec<u8>>,
}

/// One function under one run of callers. The root's children are the names of threads.
#[derive(Clone, Debug, Default)]
pub struct Block {
    name: u32,
    /// Indices in [`Flame::blocks`], in the order of their names.
    pub children: Vec<u32>,
    /// The weight of the stacks through it.
    pub weight: u64,
    /// The same in the baseline.
    pub baseline: u64,
    /// Whether it is the kernel's.
    pub is_kernel: bool,
    /// What the threads were doing in it, if that was always the same.
    pub state: Option<State>,
}

#[derive(Default)]
struct Builder {
    blocks: Vec<Block>,
    names: Vec<Vec<u8>>,
    name_ids: HashMap<Vec<u8>, u32>,
    block_ids: HashMap<(u32, u32), u32>,
}

impl Flame {
    /// The tree of a profile, and of any baseline.
    pub fn new(profile: &Profile, baseline: Option<&Profile>) -> Self {
        let mut builder = Builder::default();
        let name = builder.name(b"all");
        builder.blocks.push(Block { name, ..Block::default() });
        builder.add(profile, |block| &mut block.weight);
        baseline.inspect(|baseline| builder.add(baseline, |block| &mut block.baseline));
        let Builder { mut blocks, names, .. } = builder;
        for index in 0..blocks.len() {
            let mut children = std::mem::take(&mut blocks[index].children);
            children.sort_by_key(|&child| &names[blocks[child as usize].name as usize]);
            blocks[index].children = children;
        }
        Self { blocks, names }
    }

    /// All blocks.
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// The name of a block's function or thread.
    pub fn name(&self, block: &Block) -> &[u8] {
        &self.names[block.name as usize]
    }
}

impl Builder {
    fn name(&mut self, name: &[u8]) -> u32 {
        *self.name_ids.entry_ref(name).or_insert_with(|| {
            self.names.push(name.to_vec());
            self.names.len() as u32 - 1
        })
    }

    fn add(&mut self, profile: &Profile, side: fn(&mut Block) -> &mut u64) {
        let functions =
            Vec::from_iter(profile.names.functions().iter().map(|it| (self.name(&it.name), it.is_kernel)));
        for entry in &profile.entries {
            let thread = (self.name(&profile.thread(entry).comm), false);
            let mut steps =
                [thread].into_iter().chain(profile.functions(entry.path).map(|it| functions[it.0 as usize]));
            let mut at = 0;
            loop {
                let block = &mut self.blocks[at as usize];
                let is_first = block.weight == 0 && block.baseline == 0;
                block.state = Some(entry.state).filter(|_| is_first || block.state == Some(entry.state));
                *side(block) = side(block).saturating_add(entry.weight.period);
                let Some((name, is_kernel)) = steps.next() else { break };
                at = *self.block_ids.entry((at, name)).or_insert_with(|| {
                    let index = self.blocks.len() as u32;
                    self.blocks[at as usize].children.push(index);
                    self.blocks.push(Block { name, is_kernel, ..Block::default() });
                    index
                });
            }
        }
    }
}
