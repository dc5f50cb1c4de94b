//! The engine's saved plan: a zip of the plan in Protocol Buffers, two states and the configuration.
//!
//! The engines promise no format. Both have kept these few fields since Terraform 1.0, and a plan
//! that does not read as expected only leaves the apply without a journal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};

use prost::Message;
use serde_json::{Value, json};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::journal::record::{Action, Change};
use crate::journal::{Address, Decoded};
use crate::problem::{Problem, Result};

/// The state that the apply starts from, and the one that the plan found.
pub const REFRESHED_STATE: &str = "tfstate";
pub const PREVIOUS_STATE: &str = "tfstate-prev";
const PLAN: &str = "tfplan";

const FORMAT: u64 = 3;
const FORMAT_FIELD: u64 = 1;
const CHANGE_FIELD: u64 = 3;
const MAX_CHANGE_BYTES: u64 = 256 << 20;
const MAX_PLAN_BYTES: u64 = 4 << 30;

pub type SavedPlan = ZipArchive<File>;

/// Whether `file` is a saved plan. The engine would as readily show a state, or a plan that a file
/// only points to.
pub fn is_plan(file: File) -> bool {
    ZipArchive::new(file).is_ok_and(|mut zip| zip.by_name(PLAN).is_ok())
}

/// Calls `take` for each managed object that the plan changes, moves or imports. Only one change is
/// in memory at a time.
pub fn read_changes(
    plan: &mut SavedPlan,
    mut take: impl FnMut(Address, Change) -> Result<()>,
) -> Result<()> {
    let mut input = BufReader::new(plan.by_name(PLAN)?.take(MAX_PLAN_BYTES));
    let mut bytes = Vec::new();
    while !input.fill_buf()?.is_empty() {
        let (tag, number) = (varint(&mut input)?, varint(&mut input)?);
        match (tag >> 3, tag & 7) {
            (FORMAT_FIELD, 0) if number != FORMAT => return Err(not_understood()),
            (_, 0) => {}
            (CHANGE_FIELD, 2) if number <= MAX_CHANGE_BYTES => {
                bytes.clear();
                input.by_ref().take(number).read_to_end(&mut bytes)?;
                let change = ResourceChange::decode(&bytes[..]).map_err(|_| not_understood())?;
                if change.is_of_interest() {
                    let address = Address::parse(&change.address);
                    let (address, change) =
                        address.zip(change.read()).ok_or_else(not_understood)?;
                    take(address, change)?;
                }
            }
            (field, 2) if field != CHANGE_FIELD => {
                io::copy(&mut input.by_ref().take(number), &mut io::sink())?;
            }
            _ => return Err(not_understood()),
        }
    }
    Ok(())
}

/// Writes a copy of the plan that differs only in its backend. `settings` are in MessagePack.
pub fn copy_with_backend(
    plan: &mut SavedPlan,
    to: impl Write + io::Seek,
    kind: &str,
    settings: Vec<u8>,
) -> Result<()> {
    let mut copy = ZipWriter::new(to);
    for index in 0..plan.len() {
        let entry = plan.by_index_raw(index)?;
        if entry.name_raw() != PLAN.as_bytes() {
            copy.raw_copy_file(entry)?;
        }
    }
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    copy.start_file(PLAN, stored)?;
    io::copy(&mut plan.by_name(PLAN)?.take(MAX_PLAN_BYTES), &mut copy)?;
    // A field that is given again overrides the first, so the plan's own bytes stay as they are.
    let backend = Backend { kind: kind.to_owned(), settings: DynamicValue { msgpack: settings } };
    copy.write_all(&BackendOfPlan { backend }.encode_to_vec())?;
    Ok(copy.finish()?.flush()?)
}

fn not_understood() -> Problem {
    Problem::new("the saved plan has a form that this release does not know")
}

fn varint(input: &mut impl Read) -> Result<u64> {
    let (mut number, mut byte) = (0, [0]);
    for shift in (0..u64::BITS).step_by(7) {
        input.read_exact(&mut byte)?;
        number |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            return Ok(number);
        }
    }
    Err(not_understood())
}

#[derive(Message)]
#[prost(skip_debug)]
struct BackendOfPlan {
    #[prost(message, required, tag = "13")]
    backend: Backend,
}

#[derive(Message)]
#[prost(skip_debug)]
struct Backend {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(message, required, tag = "2")]
    settings: DynamicValue,
}

#[derive(Message)]
#[prost(skip_debug)]
struct ResourceChange {
    #[prost(string, tag = "7")]
    deposed: String,
    #[prost(string, tag = "8")]
    provider: String,
    #[prost(message, required, tag = "9")]
    values: ChangeOfValues,
    #[prost(string, tag = "13")]
    address: String,
    #[prost(string, tag = "14")]
    previous_address: String,
}

#[derive(Message)]
#[prost(skip_debug)]
struct ChangeOfValues {
    #[prost(int32, tag = "1")]
    action: i32,
    /// The values before and after, of which an action has one or both.
    #[prost(message, repeated, tag = "2")]
    values: Vec<DynamicValue>,
    #[prost(message, repeated, tag = "4")]
    after_sensitive_paths: Vec<ValuePath>,
    #[prost(message, optional, tag = "5")]
    importing: Option<()>,
}

#[derive(Message)]
#[prost(skip_debug)]
struct DynamicValue {
    #[prost(bytes = "vec", tag = "1")]
    msgpack: Vec<u8>,
}

#[derive(Message)]
#[prost(skip_debug)]
struct ValuePath {
    #[prost(message, repeated, tag = "1")]
    steps: Vec<Step>,
}

#[derive(Message)]
#[prost(skip_debug)]
struct Step {
    #[prost(string, tag = "1")]
    attribute: String,
    #[prost(message, optional, tag = "2")]
    key: Option<DynamicValue>,
}

impl ResourceChange {
    fn arrives(&self) -> bool {
        let moves = !self.previous_address.is_empty() && self.previous_address != self.address;
        moves || self.values.importing.is_some()
    }

    fn is_of_interest(&self) -> bool {
        (self.values.action != 0 || self.arrives()) && !Address::is_unmanaged(&self.address)
    }

    fn read(self) -> Option<Change> {
        let arrives = self.arrives();
        let ChangeOfValues { action, values, after_sensitive_paths, .. } = self.values;
        let action = match action {
            0 => Action::Keep,
            1 => Action::Create,
            3 => Action::Update,
            5 => Action::Delete,
            6 => Action::DeleteThenCreate,
            7 => Action::CreateThenDelete,
            8 => Action::Forget,
            9 | 10 => Action::ForgetAndCreate,
            _ => return None,
        };
        let mut values = values.into_iter().map(|value| value.msgpack);
        let (before, after) = match action {
            Action::Keep | Action::Forget => (Vec::new(), Vec::new()),
            Action::Create => (Vec::new(), values.next()?),
            Action::Delete => (values.next()?, Vec::new()),
            Action::ForgetAndCreate => (Vec::new(), values.next_back()?),
            _ => (values.next()?, values.next()?),
        };
        let paths: Value = after_sensitive_paths.iter().map(ValuePath::in_state).collect();
        Some(Change {
            address: self.address,
            deposed: self.deposed,
            provider: self.provider,
            action: action.into(),
            arrives,
            before,
            after,
            sensitive_paths: paths.to_string(),
        })
    }
}

impl ValuePath {
    /// A path ends before a step that cannot be written, so that more is sensitive and never less.
    fn in_state(&self) -> Value {
        self.steps.iter().map_while(Step::in_state).collect()
    }
}

impl Step {
    fn in_state(&self) -> Option<Value> {
        let Some(key) = &self.key else {
            return Some(json!({"type": "get_attr", "value": self.attribute}));
        };
        let key = Decoded::of(&key.msgpack)?.value;
        let kind = match key {
            Value::String(_) => "string",
            Value::Number(_) => "number",
            _ => return None,
        };
        Some(json!({"type": "index", "value": {"value": key, "type": kind}}))
    }
}
