//! Python objects in pickle's protocol 5. All pickles of a run share one memo.

use hashbrown::HashMap;

const PROTOCOL: [u8; 2] = [0x80, 5];
const FRAME: u8 = 0x95;
const STOP: u8 = b'.';
const MARK: u8 = b'(';
const NONE: u8 = b'N';
const TRUE: u8 = 0x88;
const FALSE: u8 = 0x89;
const SMALL_INTEGER: u8 = b'K';
const INTEGER: u8 = b'J';
const LONG_INTEGER: u8 = 0x8a;
const TEXT: u8 = b'X';
const BYTES: u8 = b'B';
const BYTE_ARRAY: u8 = 0x96;
const TUPLE: u8 = b't';
const LIST: u8 = b'l';
const DICTIONARY: u8 = b'd';
const REMEMBER: u8 = 0x94;
const SHARED: u8 = b'Q';
const RECALL: u8 = b'j';

/// An object that the reader has kept.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Memo(u32);

/// Objects, in the order in which a reader is to build them.
#[derive(Default)]
pub(crate) struct Pickle {
    bytes: Vec<u8>,
    remembered: u32,
    /// Keys by their addresses, which is quicker than by their letters.
    keys: HashMap<(usize, usize), Memo>,
    names: HashMap<Vec<u8>, Memo>,
    context: Option<Memo>,
}

impl Pickle {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Takes the one object that has been built, as a whole pickle.
    pub fn take(&mut self, out: &mut Vec<u8>) {
        self.bytes.push(STOP);
        out.extend(PROTOCOL);
        out.push(FRAME);
        out.extend((self.bytes.len() as u64).to_le_bytes());
        out.append(&mut self.bytes);
    }

    #[inline]
    fn put(&mut self, code: u8, operand: &[u8]) -> &mut Self {
        self.bytes.push(code);
        self.bytes.extend_from_slice(operand);
        self
    }

    pub fn none(&mut self) -> &mut Self {
        self.put(NONE, &[])
    }

    pub fn flag(&mut self, value: bool) -> &mut Self {
        self.put(if value { TRUE } else { FALSE }, &[])
    }

    #[inline]
    pub fn integer(&mut self, value: impl Into<i128>) -> &mut Self {
        let value = value.into();
        match (u8::try_from(value), i32::try_from(value)) {
            (Ok(value), _) => self.put(SMALL_INTEGER, &[value]),
            (_, Ok(value)) => self.put(INTEGER, &value.to_le_bytes()),
            // Nine bytes hold any 64 bits and a sign.
            _ => self.put(LONG_INTEGER, &[9]).append(&value.to_le_bytes()[..9]),
        }
    }

    /// A string. Bytes that are not UTF-8 become the surrogates that stand for them in file names.
    pub fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        let start = self.put(TEXT, &[0; 4]).len();
        for chunk in text.as_ref().utf8_chunks() {
            self.append(chunk.valid().as_bytes());
            for byte in chunk.invalid() {
                self.append(&[0xed, 0xb0 | byte >> 6, 0x80 | byte & 0x3f]);
            }
        }
        let length = (self.len() - start) as u32;
        self.bytes[start - 4..start].copy_from_slice(&length.to_le_bytes());
        self
    }

    /// A string that will be wanted again.
    #[inline]
    pub fn name(&mut self, name: impl AsRef<[u8]>) -> &mut Self {
        let name = name.as_ref();
        if let Some(&memo) = self.names.get(name) {
            return self.recall(memo);
        }
        let memo = self.text(name).remember();
        self.names.insert(name.to_vec(), memo);
        self
    }

    /// A string of our own, such as a dictionary's key.
    #[inline]
    pub fn key(&mut self, key: &'static str) -> &mut Self {
        let identity = (key.as_ptr().addr(), key.len());
        if let Some(&memo) = self.keys.get(&identity) {
            return self.recall(memo);
        }
        let memo = self.text(key).remember();
        self.keys.insert(identity, memo);
        self
    }

    /// The host's `Context`, which is the one object that it shares with pickles.
    #[inline]
    pub fn context(&mut self) -> &mut Self {
        if let Some(memo) = self.context {
            return self.recall(memo);
        }
        self.context = Some(self.none().put(SHARED, &[]).remember());
        self
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.put(BYTES, &(bytes.len() as u32).to_le_bytes()).append(bytes)
    }

    pub fn byte_array(&mut self, bytes: &[u8]) -> &mut Self {
        self.put(BYTE_ARRAY, &(bytes.len() as u64).to_le_bytes()).append(bytes)
    }

    /// Begins a tuple, a list or a dictionary. Which it is is said at its end.
    #[inline]
    pub fn begin(&mut self) -> &mut Self {
        self.put(MARK, &[])
    }

    #[inline]
    pub fn tuple(&mut self) -> &mut Self {
        self.put(TUPLE, &[])
    }

    #[inline]
    pub fn list(&mut self) -> &mut Self {
        self.put(LIST, &[])
    }

    /// Ends keys and values in turn.
    #[inline]
    pub fn dictionary(&mut self) -> &mut Self {
        self.put(DICTIONARY, &[])
    }

    /// Has the reader keep the object that was just built.
    pub fn remember(&mut self) -> Memo {
        self.put(REMEMBER, &[]).remembered += 1;
        Memo(self.remembered - 1)
    }

    /// The very object that was kept.
    #[inline]
    pub fn recall(&mut self, memo: Memo) -> &mut Self {
        self.put(RECALL, &memo.0.to_le_bytes())
    }

    #[inline]
    fn append(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }
}
