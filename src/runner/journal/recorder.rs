//! Takes the relays' records and the engine's messages, and writes them in the order in which they
//! came.
//!
//! A relay connects once for each record, sends its size and the record, and holds the engine's answer
//! back until the connection is closed. It is run code, so its records are trusted as far as the
//! engine's own state file is, and the agent decodes none of their values.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;

use super::progress::Message;
use super::spool::Spool;
use super::turns::Turns;
use crate::journal::Operation;
use crate::journal::record::{Answer, Record};
use crate::logs::{Log, Secrets};
use crate::runner::context::Context;
use crate::runner::stop::Stop;

/// The most that is in memory of all records together, and so the largest one.
const MAX_BYTES_HELD: u32 = 256 << 20;

/// Further relays wait in the socket's queue.
const MAX_CONNECTIONS: usize = 256;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

const BUILT_IN_TYPE: &str = "terraform_data";

pub struct Recorder {
    pub turns: Turns,
    spool: Arc<Spool>,
    secrets: Secrets,
    log: Log,
    room: Semaphore,
    answers: AtomicU64,
    /// Whether the log is yet to be warned, should a provider work without any relay having called.
    expects_a_relay: AtomicBool,
}

impl Recorder {
    pub fn new(spool: Arc<Spool>, context: Context<'_>) -> Self {
        Self {
            turns: Turns::default(),
            spool,
            secrets: context.secrets.clone(),
            log: context.log.clone(),
            room: Semaphore::new(MAX_BYTES_HELD as usize),
            answers: 0.into(),
            expects_a_relay: false.into(),
        }
    }

    pub fn expect_a_relay(&self) {
        self.expects_a_relay.store(true, Ordering::Relaxed);
    }

    pub fn take_message(&self, Message { mut progress, resource_type, follows_answer }: Message) {
        if resource_type != BUILT_IN_TYPE && self.expects_a_relay.swap(false, Ordering::Relaxed) {
            self.log.line(
                "warning: the providers started without their relay, so the journal can list their work, but not restore it",
            );
        }
        let operation = progress.event().operation();
        progress.id = progress.id.filter(|id| !self.is_secret(id));
        self.spool.append(Record::Progress(progress));
        if follows_answer {
            self.turns.end(&(resource_type, operation));
        }
    }

    pub async fn serve<Never>(&self, relays: UnixListener, stop: &Stop) -> Never {
        let mut connections = FuturesUnordered::new();
        let mut is_stopping = false;
        loop {
            tokio::select! {
                accepted = relays.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((relay, _)) => connections.push(self.take_record(relay)),
                    Err(_) => tokio::time::sleep(PAUSE_AFTER_ERROR).await,
                },
                Some(()) = connections.next() => {}
                // An interrupted engine leaves out messages, and saves its state after each answer.
                () = stop.requested(), if !is_stopping => {
                    is_stopping = true;
                    self.turns.abandon();
                }
            }
        }
    }

    async fn take_record(&self, mut relay: UnixStream) {
        self.expects_a_relay.store(false, Ordering::Relaxed);
        let Ok(size) = relay.read_u32().await else { return };
        // Waits while other records fill the room, and refuses one that would never fit.
        let room =
            if size <= MAX_BYTES_HELD { self.room.acquire_many(size).await.ok() } else { None };
        let Some(room) = room else { return };
        let mut bytes = Vec::new();
        let _ = (&mut relay).take(size.into()).read_to_end(&mut bytes).await;
        let record = Record::take(&mut &bytes[..]);
        drop((bytes, room));
        match record {
            Some(Record::Answer(answer)) => self.take_answer(answer, relay).await,
            Some(schemas @ Record::Schemas(_)) => drop(self.spool.append(schemas)),
            _ => {}
        }
    }

    async fn take_answer(&self, mut answer: Answer, relay: UnixStream) {
        answer.id_is_secret = self.is_secret(&std::mem::take(&mut answer.id));
        let (kind, failed) = ((answer.resource_type.clone(), answer.operation()), answer.failed);
        let number = self.answers.fetch_add(1, Ordering::Relaxed);
        // The engine prints no message for an answer with an error.
        if !self.spool.append(Record::Answer(answer)) || failed {
            return;
        }
        let release = || {
            self.spool.append(Record::Released(number));
            drop(relay);
        };
        // A deletion has no new object to place, and one that overlaps another gets no message.
        if kind.1 == Operation::Delete { release() } else { self.turns.take(kind, release).await }
    }

    fn is_secret(&self, id: &str) -> bool {
        self.secrets.mask(id) != id
    }
}
