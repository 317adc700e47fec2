//! The part of Perfetto's `trace.proto` that is written.

use prost::Message;

#[derive(Message)]
pub struct Trace {
    #[prost(message, tag = "1")]
    pub packet: Option<Packet>,
}

#[derive(Message)]
pub struct Packet {
    #[prost(uint64, optional, tag = "8")]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    pub sequence: u32,
    #[prost(message, tag = "11")]
    pub event: Option<Event>,
    #[prost(message, tag = "12")]
    pub interned: Option<Interned>,
    #[prost(uint32, tag = "13")]
    pub sequence_flags: u32,
    #[prost(message, tag = "60")]
    pub track: Option<Track>,
}

impl Packet {
    pub const CLEARS_STATE: u32 = 1;
    pub const NEEDS_STATE: u32 = 2;
}

#[derive(Message)]
pub struct Track {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, tag = "3")]
    pub process: Option<Process>,
    #[prost(message, tag = "4")]
    pub thread: Option<Thread>,
    #[prost(uint64, tag = "5")]
    pub parent: u64,
}

#[derive(Message)]
pub struct Process {
    #[prost(int32, required, tag = "1")]
    pub pid: i32,
    #[prost(string, tag = "6")]
    pub name: String,
}

#[derive(Message)]
pub struct Thread {
    #[prost(int32, required, tag = "1")]
    pub pid: i32,
    #[prost(int32, required, tag = "2")]
    pub tid: i32,
    #[prost(string, tag = "5")]
    pub name: String,
}

#[derive(Message)]
pub struct Event {
    #[prost(message, repeated, tag = "4")]
    pub annotations: Vec<Annotation>,
    #[prost(uint32, tag = "9")]
    pub kind: u32,
    #[prost(uint64, tag = "11")]
    pub track: u64,
    #[prost(string, tag = "23")]
    pub name: String,
    #[prost(fixed64, optional, tag = "47")]
    pub starts_flow: Option<u64>,
    #[prost(fixed64, optional, tag = "48")]
    pub ends_flow: Option<u64>,
    #[prost(uint64, tag = "56")]
    pub stack: u64,
    #[prost(double, optional, tag = "57")]
    pub weight: Option<f64>,
}

impl Event {
    pub const BEGIN: u32 = 1;
    pub const END: u32 = 2;
    pub const INSTANT: u32 = 3;
}

#[derive(Message)]
pub struct Annotation {
    #[prost(string, tag = "6")]
    pub text: String,
    #[prost(string, tag = "10")]
    pub name: String,
}

/// Ids count from 1.
#[derive(Message)]
pub struct Interned {
    #[prost(message, repeated, tag = "5")]
    pub function_names: Vec<Text>,
    #[prost(message, repeated, tag = "6")]
    pub frames: Vec<Frame>,
    #[prost(message, repeated, tag = "7")]
    pub stacks: Vec<Stack>,
    #[prost(message, repeated, tag = "17")]
    pub mapping_paths: Vec<Text>,
    #[prost(message, repeated, tag = "19")]
    pub mappings: Vec<Mapping>,
}

#[derive(Message)]
pub struct Text {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(string, required, tag = "2")]
    pub text: String,
}

#[derive(Message)]
pub struct Frame {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub function_name: u64,
    #[prost(uint64, tag = "3")]
    pub mapping: u64,
    /// Frames that agree in this and their mapping may be taken for one.
    #[prost(uint64, tag = "4")]
    pub offset: u64,
}

#[derive(Message)]
pub struct Stack {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    /// The outermost first.
    #[prost(uint64, repeated, packed = "false", tag = "2")]
    pub frames: Vec<u64>,
}

#[derive(Message)]
pub struct Mapping {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "7")]
    pub path: u64,
}
