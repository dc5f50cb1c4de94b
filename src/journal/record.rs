//! The journal's format: Protocol Buffers messages, each after its length.
//!
//! Journals are stored, so keep every tag's meaning. Values are in MessagePack, as the engine and
//! its providers exchange them. They hold secrets, so no record has a `Debug` form.

use std::collections::BTreeMap;

use prost::{Enumeration, Message, Oneof};

use super::address::Address;
use super::report::Operation;

/// Raised when a reader of the earlier format would misread the new one.
pub const FORMAT: u32 = 1;

const MESSAGEPACK_NULL: &[u8] = &[0xc0];

#[derive(Message)]
#[prost(skip_debug)]
struct Envelope {
    #[prost(oneof = "Record", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10")]
    record: Option<Record>,
}

#[derive(Clone, Oneof)]
#[prost(skip_debug)]
pub enum Record {
    #[prost(message, tag = "1")]
    Header(Header),
    // These five are the outline of the plan.
    #[prost(message, tag = "2")]
    Change(Change),
    #[prost(message, tag = "3")]
    Prior(Prior),
    #[prost(message, tag = "4")]
    Stored(Stored),
    #[prost(message, tag = "5")]
    Block(Block),
    #[prost(message, tag = "6")]
    EndOfOutline(()),
    // These say what happened, in order.
    #[prost(message, tag = "7")]
    Schemas(Schemas),
    #[prost(message, tag = "8")]
    Answer(Answer),
    /// The engine was given the answer with this number. Answers count from 0.
    #[prost(uint64, tag = "9")]
    Released(u64),
    #[prost(message, tag = "10")]
    Progress(Progress),
}

impl Record {
    pub fn into_bytes(self) -> Vec<u8> {
        Envelope { record: Some(self) }.encode_length_delimited_to_vec()
    }

    /// Takes the next record off `bytes`. `None` at their end, or where they are cut or damaged.
    pub fn take(bytes: &mut &[u8]) -> Option<Self> {
        loop {
            // A record of a later release, which this one does not know, is empty here.
            if let Some(record) = Envelope::decode_length_delimited(&mut *bytes).ok()?.record {
                return Some(record);
            }
        }
    }
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct Header {
    #[prost(uint32, tag = "1")]
    pub format: u32,
    #[prost(string, tag = "2")]
    pub run_id: String,
    #[prost(string, tag = "3")]
    pub lineage: String,
    #[prost(string, tag = "4")]
    pub engine_version: String,
}

/// What the plan does to one object.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct Change {
    /// The address as the engine prints it.
    #[prost(string, tag = "1")]
    pub address: String,
    /// The object's key, if it is left from an earlier replacement.
    #[prost(string, tag = "2")]
    pub deposed: String,
    /// The provider's configuration, as a state names it.
    #[prost(string, tag = "3")]
    pub provider: String,
    #[prost(enumeration = "Action", tag = "4")]
    pub action: i32,
    /// Whether the plan moves or imports the object to its address.
    #[prost(bool, tag = "5")]
    pub arrives: bool,
    #[prost(bytes = "vec", tag = "6")]
    pub before: Vec<u8>,
    #[prost(bytes = "vec", tag = "7")]
    pub after: Vec<u8>,
    /// The new object's `sensitive_attributes`, in JSON.
    #[prost(string, tag = "8")]
    pub sensitive_paths: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Enumeration)]
pub enum Action {
    Keep = 0,
    Create = 1,
    Update = 2,
    Delete = 3,
    DeleteThenCreate = 4,
    CreateThenDelete = 5,
    Forget = 6,
    ForgetAndCreate = 7,
}

impl Action {
    pub fn operations(self) -> &'static [Operation] {
        match self {
            Self::Keep | Self::Forget => &[],
            Self::Create | Self::ForgetAndCreate => &[Operation::Create],
            Self::Update => &[Operation::Update],
            Self::Delete => &[Operation::Delete],
            Self::DeleteThenCreate | Self::CreateThenDelete => {
                &[Operation::Delete, Operation::Create]
            }
        }
    }
}

/// An object that the plan changes, as the plan has refreshed it.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct Prior {
    #[prost(message, required, tag = "1")]
    pub address: Address,
    /// An element of a state's `instances`, in JSON.
    #[prost(string, tag = "2")]
    pub object: String,
}

/// An object of the stored state that the plan changes, has moved away, or has found to be gone.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct Stored {
    #[prost(message, required, tag = "1")]
    pub address: Address,
    #[prost(bytes = "vec", tag = "2")]
    pub fingerprint: Vec<u8>,
}

/// What the configuration says of a `resource` block, and a state keeps with each of its objects.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct Block {
    #[prost(string, tag = "1")]
    pub address: String,
    #[prost(string, repeated, tag = "2")]
    pub dependencies: Vec<String>,
    #[prost(bool, tag = "3")]
    pub create_before_destroy: bool,
    #[prost(bool, tag = "4")]
    pub has_provisioners: bool,
}

/// The versions of one provider's schemas, by resource type. A version of 0 is left out.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct Schemas {
    /// The provider's path, which tells the run's providers apart.
    #[prost(string, tag = "1")]
    pub provider: String,
    /// Whether these are the schemas of the resources' identities.
    #[prost(bool, tag = "2")]
    pub of_identities: bool,
    #[prost(btree_map = "string, uint64", tag = "3")]
    pub versions: BTreeMap<String, u64>,
}

/// One call to apply a change, and the provider's answer. The call's configuration is left out,
/// since it may hold write-only values, which no state may keep.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct Answer {
    #[prost(string, tag = "1")]
    pub provider: String,
    #[prost(string, tag = "2")]
    pub resource_type: String,
    #[prost(bytes = "vec", tag = "3")]
    pub prior: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    pub planned: Vec<u8>,
    #[prost(bytes = "vec", tag = "5")]
    pub new: Vec<u8>,
    #[prost(bytes = "vec", tag = "6")]
    pub private: Vec<u8>,
    #[prost(bytes = "vec", tag = "7")]
    pub identity: Vec<u8>,
    /// Whether the provider reported an error. It may have made an object all the same.
    #[prost(bool, tag = "8")]
    pub failed: bool,
    /// Whether the object's id holds a secret of the job.
    #[prost(bool, tag = "9")]
    pub id_is_secret: bool,
    /// That id, on its way from the relay. It is not stored.
    #[prost(string, tag = "10")]
    pub id: String,
}

impl Answer {
    pub fn operation(&self) -> Operation {
        if self.planned == MESSAGEPACK_NULL {
            Operation::Delete
        } else if self.prior == MESSAGEPACK_NULL {
            Operation::Create
        } else {
            Operation::Update
        }
    }

    /// The object that the call has made, changed or deleted.
    pub fn subject(&self) -> &[u8] {
        if self.operation() == Operation::Delete { &self.prior } else { &self.new }
    }
}

/// One of the engine's messages about an object.
#[derive(Clone, PartialEq, Message)]
pub struct Progress {
    #[prost(string, tag = "1")]
    pub address: String,
    #[prost(string, tag = "2")]
    pub deposed: String,
    #[prost(enumeration = "Event", tag = "3")]
    pub event: i32,
    /// The id that the message gives, unless it holds a secret of the job.
    #[prost(string, optional, tag = "4")]
    pub id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Enumeration)]
pub enum Event {
    Creating = 0,
    Updating = 1,
    Deleting = 2,
    /// The object is made, and its first provisioner starts.
    Provisioning = 3,
    Created = 4,
    Updated = 5,
    Deleted = 6,
}

impl Event {
    pub fn operation(self) -> Operation {
        match self {
            Self::Creating | Self::Provisioning | Self::Created => Operation::Create,
            Self::Updating | Self::Updated => Operation::Update,
            Self::Deleting | Self::Deleted => Operation::Delete,
        }
    }

    pub fn is_start(self) -> bool {
        matches!(self, Self::Creating | Self::Updating | Self::Deleting)
    }
}
