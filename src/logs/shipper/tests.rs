use tokio::sync::watch;

use super::*;
use crate::problem::Problem;
use crate::protocol::MAX_LOG_CHUNK_BYTES;

struct Collected(watch::Sender<Vec<u8>>);

#[async_trait]
impl Sink for Collected {
    async fn append(&self, offset: u64, chunk: Bytes) -> Result<()> {
        assert_eq!(offset, self.0.borrow().len() as u64);
        assert!((1..=MAX_LOG_CHUNK_BYTES).contains(&chunk.len()));
        self.0.send_modify(|log| log.extend_from_slice(&chunk));
        Ok(())
    }
}

/// These tests have one thread, so the sink is as good as absent until a test waits.
fn start(secrets: &Secrets, limit: u64) -> (Log, Shipper, watch::Receiver<Vec<u8>>) {
    let (sender, received) = watch::channel(Vec::new());
    let sink = Arc::new(Collected(sender));
    let (log, shipper) = Log::start(&std::env::temp_dir(), secrets.clone(), sink, limit).unwrap();
    (log, shipper, received)
}

#[tokio::test]
async fn output_arrives_while_the_log_is_open_and_in_order_after_a_backlog() {
    let (log, shipper, mut received) = start(&Secrets::default(), u64::MAX);
    let mut expected = Vec::new();
    for lines in [1, 300_000, 2, 200_000] {
        let text: String = (0..lines).map(|n| format!("{n}\n")).collect();
        let bytes = [b"\xff\xfe", text.as_bytes()].concat();
        log.write(&bytes);
        expected.extend(bytes);
        received.wait_for(|log| log.len() == expected.len()).await.unwrap();
    }
    shipper.finish().await.unwrap();
    assert!(*received.borrow() == expected);
}

#[tokio::test]
async fn neither_a_message_nor_a_frame_byte_splits_a_secret_open() {
    let secrets = Secrets::default();
    let (log, shipper, received) = start(&secrets, 1000);
    secrets.add("hunter2");
    log.write(b"one hun");
    log.line("\x03note hunter2");
    log.write(b"t\x02er2 two hunt");
    shipper.finish().await.unwrap();
    assert_eq!(String::from_utf8_lossy(&received.borrow()), "one \nnote ***\n*** two hunt");
}

#[tokio::test]
async fn a_log_is_whole_up_to_its_limit_and_keeps_both_ends_past_it() {
    for (limit, size) in [(5000, 5000), (5000, 5001), (5000, 900_000), (3 << 20, 20 << 20)] {
        let (log, shipper, received) = start(&Secrets::default(), limit as u64);
        let text = format!("first{}last", "x".repeat(size - 9));
        log.write(text.as_bytes());
        shipper.finish().await.unwrap();
        let got = String::from_utf8(received.borrow().clone()).unwrap();
        assert!(got.len() <= limit && got.starts_with("first") && got.ends_with("last"));
        match got.split('\n').collect::<Vec<_>>()[..] {
            [head, mark, tail] if size > limit => {
                let cut = size - head.len() - tail.len();
                let why = format!("a log holds at most {limit} bytes");
                assert_eq!(mark, format!("[... {cut} bytes cut here: {why} ...]"));
            }
            _ => assert!(got == text),
        }
    }
}

#[tokio::test]
async fn a_sink_that_gives_up_is_reported_at_the_end() {
    struct Gone;
    #[async_trait]
    impl Sink for Gone {
        async fn append(&self, _: u64, _: Bytes) -> Result<()> {
            Err(Problem::new("gone"))
        }
    }
    let (log, shipper) =
        Log::start(&std::env::temp_dir(), Secrets::default(), Arc::new(Gone), 1000).unwrap();
    log.line("lost");
    assert_eq!(shipper.finish().await.unwrap_err().message(), "gone");
}
