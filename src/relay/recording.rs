//! Hands the agent what its journal needs: each answer to an apply, before the engine sees it, and
//! the versions of the provider's schemas. Protocols 5 and 6 number these fields alike.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hyper::body::Incoming;
use hyper::client::conn::http2::SendRequest;
use hyper::{Request, Response};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::grpc::{Body, Buffered, ask, read};
use crate::journal::Decoded;
use crate::journal::record::{Answer, Record, Schemas};
use crate::problem::Result;

const ERROR: i32 = 1;

pub struct Recording {
    socket: PathBuf,
    provider: String,
}

impl Recording {
    pub fn new(socket: PathBuf, provider: &Path) -> Self {
        Self { socket, provider: provider.to_string_lossy().into_owned() }
    }

    /// Passes on a call to apply a change. If its answer cannot be recorded, the engine gets it all
    /// the same, and the journal has only the engine's message.
    pub async fn apply(
        &self,
        call: Request<Incoming>,
        provider: SendRequest<Body>,
    ) -> Result<Response<Body>> {
        let call = read(call).await?;
        let asked = call.body().message().and_then(|call| ApplyCall::decode(call).ok());
        let answer = ask(provider, call).await?;
        let answered = answer.body().answer().and_then(|answer| ApplyAnswer::decode(answer).ok());
        if let Some((asked, answered)) = asked.zip(answered) {
            let mut record = Answer {
                provider: self.provider.clone(),
                resource_type: asked.type_name,
                prior: asked.prior_state.msgpack,
                planned: asked.planned_state.msgpack,
                new: answered.new_state.msgpack,
                private: answered.private,
                identity: answered.new_identity.data.msgpack,
                failed: answered.diagnostics.iter().any(|it| it.severity == ERROR),
                ..Answer::default()
            };
            let id = Decoded::of(record.subject()).and_then(|it| it.id().map(str::to_owned));
            record.id = id.unwrap_or_default();
            self.send(Record::Answer(record)).await;
        }
        Ok(answer.map(Buffered::into_body))
    }

    /// Records the versions in an answer to a call for the schemas of resources, or of identities.
    pub async fn schemas(
        &self,
        answer: Response<Body>,
        of_identities: bool,
    ) -> Result<Response<Body>> {
        let (head, body) = answer.into_parts();
        let body = Buffered::read(body).await?;
        let schemas = body.answer().and_then(|answer| {
            if of_identities {
                IdentitySchemas::decode(answer).ok().map(|all| all.by_type)
            } else {
                ResourceSchemas::decode(answer).ok().map(|all| all.by_type)
            }
        });
        if let Some(schemas) = schemas {
            let versions = schemas.into_iter().map(|(name, schema)| (name, schema.version));
            let versions = versions.filter(|(_, version)| *version != 0).collect();
            let provider = self.provider.clone();
            self.send(Record::Schemas(Schemas { provider, of_identities, versions })).await;
        }
        Ok(Response::from_parts(head, body.into_body()))
    }

    /// Returns when the agent closes the connection, which says that the engine may go on.
    async fn send(&self, record: Record) {
        let sent = async {
            let mut agent = UnixStream::connect(&self.socket).await?;
            let bytes = record.into_bytes();
            agent.write_u32(bytes.len().try_into().unwrap_or(u32::MAX)).await?;
            agent.write_all(&bytes).await?;
            agent.read(&mut [0]).await
        };
        let _ = sent.await;
    }
}

#[derive(Message)]
#[prost(skip_debug)]
struct ApplyCall {
    #[prost(string, tag = "1")]
    type_name: String,
    #[prost(message, required, tag = "2")]
    prior_state: DynamicValue,
    #[prost(message, required, tag = "3")]
    planned_state: DynamicValue,
}

#[derive(Message)]
#[prost(skip_debug)]
struct ApplyAnswer {
    #[prost(message, required, tag = "1")]
    new_state: DynamicValue,
    #[prost(bytes = "vec", tag = "2")]
    private: Vec<u8>,
    #[prost(message, repeated, tag = "3")]
    diagnostics: Vec<Diagnostic>,
    #[prost(message, required, tag = "5")]
    new_identity: Identity,
}

#[derive(Message)]
#[prost(skip_debug)]
struct DynamicValue {
    #[prost(bytes = "vec", tag = "1")]
    msgpack: Vec<u8>,
}

#[derive(Message)]
#[prost(skip_debug)]
struct Identity {
    #[prost(message, required, tag = "1")]
    data: DynamicValue,
}

#[derive(Message)]
struct Diagnostic {
    #[prost(int32, tag = "1")]
    severity: i32,
}

#[derive(Message)]
struct ResourceSchemas {
    #[prost(btree_map = "string, message", tag = "2")]
    by_type: BTreeMap<String, Schema>,
}

#[derive(Message)]
struct IdentitySchemas {
    #[prost(btree_map = "string, message", tag = "1")]
    by_type: BTreeMap<String, Schema>,
}

#[derive(PartialEq, Message)]
struct Schema {
    #[prost(uint64, tag = "1")]
    version: u64,
}
