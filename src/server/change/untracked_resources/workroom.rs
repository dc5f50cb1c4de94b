//! Reads whole states and journals into memory, and replays them. A server does that for one apply
//! at a time, and only as far as its memory allows. None of this may run in a transaction.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures_util::TryStreamExt;
use tokio::sync::{Mutex, MutexGuard};
use tokio::task::spawn_blocking;

use super::reading::open;
use crate::journal::{Replay, replay};
use crate::problem::Problem;
use crate::protocol::RunId;
use crate::server::base::{
    BlobId, Context, Download, Failure, FailureKind, Result, StateVersionId,
};

static ROOM: Mutex<()> = Mutex::const_new(());

/// A replay holds its inputs, their parsed forms and its output, beside the server's other work.
const MEMORY_PER_BYTE: u64 = 8;

/// The least of the task's, the container's and the machine's memory.
static MEMORY: LazyLock<u64> = LazyLock::new(|| {
    let number = |text: String| text.trim().parse::<u64>().ok();
    let task = std::env::var("NOMAD_MEMORY_LIMIT").ok().and_then(number);
    let container = std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok().and_then(number);
    let machine = rustix::system::sysinfo();
    let machine = machine.totalram.saturating_mul(machine.mem_unit.into());
    task.map(|mib| mib.saturating_mul(1 << 20)).into_iter().chain(container).fold(machine, u64::min)
});

/// The right to hold one apply's state and journal in memory. Keep it for as long as they are held.
pub struct Workroom<'a> {
    context: &'a Context,
    turn: Arc<MutexGuard<'static, ()>>,
    run: &'a RunId,
    journal_size: u64,
}

impl<'a> Workroom<'a> {
    /// How many bytes a state and a journal may have together.
    pub fn limit() -> u64 {
        *MEMORY / MEMORY_PER_BYTE
    }

    /// Waits for the turn to work on `run`, whose journal has `journal_size` bytes.
    pub async fn enter(context: &'a Context, run: &'a RunId, journal_size: u64) -> Self {
        Self { context, turn: Arc::new(ROOM.lock().await), run, journal_size }
    }

    pub async fn read_state(&self, version: &StateVersionId) -> Result<Bytes> {
        self.read(open(self.context, version).await?).await
    }

    pub async fn read_blob(&self, blob: &BlobId) -> Result<Bytes> {
        self.read(self.context.store.blobs().get(blob).await?).await
    }

    async fn read(&self, Download { size, mut bytes }: Download) -> Result<Bytes> {
        self.require_room_beside(size)?;
        let mut file = Vec::with_capacity(size as usize);
        while let Some(chunk) = bytes.try_next().await.map_err(Failure::storage)? {
            file.extend_from_slice(&chunk);
        }
        Ok(file.into())
    }

    /// Replays the journal onto `state`. The inner error says why its content cannot be used, and
    /// the outer one is a failure that may pass or be mended.
    pub async fn replay(
        &self,
        state: Option<Bytes>,
        serial: u64,
    ) -> Result<Result<Replay, Problem>> {
        self.require_room_beside(0)?;
        let journal = match self.context.store.read().journal(self.run, self.journal_size).await {
            Err(failure) if failure.is_damage() => return Ok(Err(failure.into())),
            journal => journal?,
        };
        // The replay goes on if its request is dropped, so it shares the turn.
        let turn = self.turn.clone();
        let replayed = spawn_blocking(move || {
            let _turn = turn;
            replay(&journal, state.as_deref(), serial)
        });
        // The text of a panic might quote the journal.
        Ok(replayed.await.unwrap_or_else(|_| Err(Problem::new("its replay failed"))))
    }

    fn require_room_beside(&self, state_size: u64) -> Result<()> {
        let (size, limit) = (state_size + self.journal_size, Self::limit());
        if size <= limit {
            return Ok(());
        }
        let mib = size.div_ceil(1 << 20);
        let detail = format!(
            "the state and the journal of {} have {mib} MiB, and this server's memory is enough for \
             {} MiB of them; give it at least {} MiB, and try again",
            self.run,
            limit >> 20,
            mib * MEMORY_PER_BYTE
        );
        Err(Failure::new(FailureKind::TooLarge, detail))
    }
}
