//! Keeps the journal of an apply (`crate::journal`): on the node, and at the job's source.

mod outline;
mod progress;
mod recorder;
mod spool;
mod state_objects;
mod turns;

use std::fs::File;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{join, maybe_done, pending};
use tokio::net::UnixListener;

pub use outline::Extent;

use self::outline::Outline;
use self::recorder::Recorder;
use self::spool::Spool;
use super::context::Context;
use super::engine::Build;
use super::saved_plan::SavedPlan;
use super::session::Watcher;
use super::state::LiveState;
use super::workdir::files::blocking;
use crate::journal::record::{FORMAT, Header, Record};
use crate::logs::Sink;
use crate::problem::Result;

pub struct Journal<'a> {
    context: Context<'a>,
    sink: &'a dyn Sink,
    spool: Arc<Spool>,
    recorder: Arc<Recorder>,
    relays: UnixListener,
    outline: Outline,
}

/// Makes the watchers that read an engine's output for its messages about resources.
pub struct Watchers(Arc<Recorder>);

impl Watchers {
    pub fn one(&self) -> Watcher {
        let (recorder, mut messages) = (self.0.clone(), progress::Messages::default());
        Box::new(move |output| messages.read(output, |message| recorder.take_message(message)))
    }
}

impl<'a> Journal<'a> {
    /// Begins a journal with the plan's changes, and says how much they are.
    pub async fn begin(
        context: Context<'a>,
        sink: &'a dyn Sink,
        engine: &Build,
        (plan, state): (File, &LiveState),
        relays: UnixListener,
    ) -> Result<(Self, Extent)> {
        let run_id = &context.job.run_id;
        let spool = Arc::new(Spool::create(&context.settings.rescue_dir, run_id)?);
        spool.append(Record::Header(Header {
            format: FORMAT,
            run_id: run_id.to_string(),
            lineage: state.initial.lineage.clone(),
            engine_version: engine.version.clone(),
        }));
        let (to, stored, kind) = (spool.clone(), state.stored.clone(), engine.kind);
        let begun = blocking(move || Outline::begin(SavedPlan::new(plan)?, stored, kind, to)).await;
        let (outline, extent) = begun.inspect_err(|_| spool.remove())?;
        let recorder = Arc::new(Recorder::new(spool.clone(), context));
        Ok((Self { context, sink, spool, recorder, relays, outline }, extent))
    }

    pub fn watchers(&self) -> Watchers {
        Watchers(self.recorder.clone())
    }

    /// Says that the engine prints no messages, so that no answer waits for one.
    pub fn expect_no_messages(&self) {
        self.recorder.turns.abandon();
    }

    /// Has the log warned if a provider turns out to work without a relay.
    pub fn expect_a_relay(&self) {
        self.recorder.expect_a_relay();
    }

    /// Keeps the journal while `apply` runs. Afterwards, if `is_covered` finds that a whole state is
    /// stored, it is discarded. Otherwise the rest of it is delivered.
    pub async fn during<T>(self, apply: impl Future<Output = T>, is_covered: fn(&T) -> bool) -> T {
        let Self { context, sink, spool, recorder, relays, outline } = self;
        let warn = |what: &str, why: &str| context.log.line(&format!("warning: {what}: {why}"));
        let recording = async {
            // The relays wait meanwhile, so no provider does any work that the outline lacks.
            if let Err(problem) = blocking(move || outline.finish()).await {
                warn("the journal may not restore all of this apply", problem.message());
            }
            recorder.serve(relays, context.stop).await
        };
        let shipping = async {
            let shipped = spool.ship(sink).await;
            shipped.inspect_err(|it| warn("the journal is kept only on this node", it.message()))
        };
        let mut shipping = pin!(maybe_done(shipping));
        let ending_early = async { warn("the journal ends here", spool.failure().await.message()) };
        let applied = tokio::select! {
            applied = apply => applied,
            never = recording => never,
            never = join(&mut shipping, ending_early).then(|_| pending()) => never,
            never = spool.keep_synced() => never,
        };

        if is_covered(&applied) {
            spool.remove();
            context.source().discard_journal().await;
            return applied;
        }
        spool.close();
        context.source().close_journal();
        let _ = context.stop.unless_out_of_time(&mut shipping).await;
        match shipping.take_output() {
            Some(Ok(())) => spool.remove(),
            _ => spool.sync().await,
        }
        applied
    }
}
