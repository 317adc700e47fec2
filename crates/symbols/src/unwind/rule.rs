//! How to get from one frame's registers to its caller's.

use gimli::{EndianSlice, Evaluation, EvaluationResult, LittleEndian, Location, Piece, Value};

use super::{Arch, End, Registers};

/// A DWARF expression can loop. Real ones take about ten steps.
const MAX_EXPRESSION_STEPS: u32 = 256;
/// arm64 saves x19 to x30; x86 saves fewer.
const MAX_SAVED: usize = 12;

/// The copy of a thread's stack.
#[derive(Clone, Copy)]
pub(super) struct Stack<'a> {
    pub base: u64,
    pub bytes: &'a [u8],
    pub arch: Arch,
}

impl Stack<'_> {
    #[inline]
    pub fn word_at(&self, address: u64) -> Option<u64> {
        let rest = self.bytes.get(usize::try_from(address.wrapping_sub(self.base)).ok()?..)?;
        Some(match self.arch {
            Arch::X86 => u32::from_le_bytes(*rest.first_chunk()?).into(),
            _ => u64::from_le_bytes(*rest.first_chunk()?),
        })
    }

    /// Reads a saved register. Compilers leave a register's rule in force after the epilogue has popped
    /// it, when its slot is below the copy and the register itself holds the value.
    #[inline]
    pub fn saved(&self, address: u64, current: Option<u64>) -> Option<u64> {
        if address < self.base { current } else { self.word_at(address) }
    }
}

pub(super) enum Rule {
    Plain(Plain),
    General(Box<General>),
    /// The frame has no caller.
    Outermost,
    /// The binary doesn't say.
    Unknown,
}

/// Nearly every frame. The canonical frame address (CFA), which is the caller's stack pointer, is a
/// register plus a constant, and registers are saved at constant offsets from it.
#[derive(Clone, Copy)]
pub(super) struct Plain {
    pub base: u8,
    pub offset: i32,
    /// The register that holds the return address once the saved ones are restored.
    pub link: u8,
    count: u8,
    registers: [u8; MAX_SAVED],
    offsets: [i16; MAX_SAVED],
}

impl Plain {
    pub fn new(base: u8, offset: i32, link: u8) -> Self {
        Self { base, offset, link, count: 0, registers: [0; MAX_SAVED], offsets: [0; MAX_SAVED] }
    }

    /// Adds a saved register, if it fits.
    pub fn saving(mut self, register: u8, offset: i64) -> Option<Self> {
        *self.registers.get_mut(usize::from(self.count))? = register;
        self.offsets[usize::from(self.count)] = offset.try_into().ok()?;
        self.count += 1;
        Some(self)
    }

    #[inline]
    fn saved(&self) -> impl Iterator<Item = (u8, i64)> {
        self.registers.into_iter().zip(self.offsets.map(i64::from)).take(self.count.into())
    }

    pub fn offset_of(&self, register: u8) -> Option<i64> {
        self.saved().find(|saved| saved.0 == register).map(|saved| saved.1)
    }

    #[inline]
    fn cfa(&self, registers: &Registers) -> Option<u64> {
        match registers.get(self.base) {
            Some(base) => Some(base.wrapping_add_signed(self.offset.into())),
            // An arm64 frame record doesn't give the caller's stack pointer, but the caller's frame
            // pointer points to where it saved the one before.
            None if registers.arch == Arch::Arm64 && self.base == registers.arch.sp() => {
                registers.frame_pointer()?.checked_add_signed(-self.offset_of(registers.arch.fp())?)
            }
            None => None,
        }
    }

    /// Whether the frame pointer points to this frame's own record, rather than to a caller's.
    pub fn keeps_frame_pointer(&self, registers: &Registers) -> bool {
        let fp = registers.arch.fp();
        let record = || Some(self.cfa(registers)?.wrapping_add_signed(self.offset_of(fp)?));
        self.base == fp || record().is_some_and(|record| Some(record) == registers.frame_pointer())
    }

    /// Turns `registers` into the caller's. On failure they are unchanged.
    #[inline]
    pub fn step(&self, registers: &mut Registers, stack: &Stack<'_>) -> Result<(), End> {
        let cfa = self.cfa(registers).ok_or(End::RegisterUnknown)?;
        let return_address = match self.offset_of(self.link) {
            Some(offset) => stack.word_at(cfa.wrapping_add_signed(offset)).ok_or(End::StackEnded)?,
            None => registers.get(self.link).ok_or(End::RegisterUnknown)?,
        };
        for (register, offset) in self.saved() {
            registers.set(register, stack.saved(cfa.wrapping_add_signed(offset), registers.get(register)));
        }
        registers.set(stack.arch.sp(), Some(cfa));
        registers.set(stack.arch.ip(), Some(stack.arch.strip(return_address)));
        Ok(())
    }
}

pub(super) enum Formula {
    Register(u8, i64),
    Cfa(i64),
    Expression(Box<[u8]>),
}

pub(super) enum Recovery {
    Lost,
    Is(Formula),
    SavedAt(Formula),
}

/// Any other frame: signal handlers, realigned stacks, lazy linking, hand-written assembly.
pub(super) struct General {
    pub cfa: Formula,
    pub link: u8,
    pub registers: Vec<(u8, Recovery)>,
    /// The caller was interrupted rather than making a call.
    pub is_signal: bool,
}

impl General {
    pub fn keeps_frame_pointer(&self, arch: Arch) -> bool {
        matches!(self.cfa, Formula::Register(base, _) if base == arch.fp())
    }

    /// Turns `registers` into the caller's. On failure they are unchanged.
    pub fn step(&self, registers: &mut Registers, stack: &Stack<'_>) -> Result<(), End> {
        let cfa = self.cfa.evaluate(None, registers, stack)?;
        let mut caller = registers.clone();
        caller.set(stack.arch.sp(), Some(cfa));
        for (register, recovery) in &self.registers {
            let current = registers.get(*register).filter(|_| *register != self.link);
            let value = match recovery {
                Recovery::Lost => Err(End::RegisterUnknown),
                Recovery::Is(formula) => formula.evaluate(Some(cfa), registers, stack),
                Recovery::SavedAt(formula) => formula
                    .evaluate(Some(cfa), registers, stack)
                    .and_then(|address| stack.saved(address, current).ok_or(End::StackEnded)),
            };
            caller.set(*register, if *register == self.link { Some(value?) } else { value.ok() });
        }
        let return_address = caller.get(self.link).ok_or(End::RegisterUnknown)?;
        caller.set(stack.arch.ip(), Some(stack.arch.strip(return_address)));
        *registers = caller;
        Ok(())
    }
}

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// Lets gimli evaluate without allocating.
struct OnStack;

impl<'a> gimli::EvaluationStorage<Reader<'a>> for OnStack {
    type Stack = [Value; 16];
    type ExpressionStack = [(Reader<'a>, Reader<'a>); 0];
    type Result = [Piece<Reader<'a>>; 1];
}

impl Formula {
    fn evaluate(&self, cfa: Option<u64>, registers: &Registers, stack: &Stack<'_>) -> Result<u64, End> {
        let register = |number| registers.get(number).ok_or(End::RegisterUnknown);
        let code = match self {
            Self::Register(number, offset) => return Ok(register(*number)?.wrapping_add_signed(*offset)),
            Self::Cfa(offset) => return Ok(cfa.ok_or(End::BadRule)?.wrapping_add_signed(*offset)),
            Self::Expression(code) => Reader::new(code, LittleEndian),
        };
        let encoding =
            gimli::Encoding { address_size: stack.arch.word(), format: gimli::Format::Dwarf32, version: 4 };
        let mut evaluation = Evaluation::<_, OnStack>::new_in(code, encoding);
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(|_| End::BadRule)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register: number, .. } => {
                    let value = register(number.0.try_into().map_err(|_| End::BadRule)?)?;
                    evaluation.resume_with_register(Value::Generic(value))
                }
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                    let word = stack.word_at(address).ok_or(End::StackEnded)?;
                    evaluation.resume_with_memory(Value::Generic(word & u64::MAX >> (64 - 8 * size)))
                }
                _ => return Err(End::BadRule),
            };
        }
        match evaluation.as_result() {
            [Piece { location: Location::Address { address }, .. }] => Ok(*address),
            _ => Err(End::BadRule),
        }
    }
}
