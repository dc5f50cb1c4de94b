//! Reads a state file that a person wants to send to the server.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use crate::problem::{Explain, Problem, Result};
use crate::protocol::{MAX_STATE_BYTES, StateStamp};

const BOM: &[u8] = b"\xef\xbb\xbf";
const UTF_16_BOMS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];

/// A private copy without a name, so that a pipe can be read twice and a file cannot change between
/// its checksum and its upload.
pub(crate) struct StateFile {
    pub file: Arc<File>,
    pub size: u64,
    pub stamp: StateStamp,
}

impl StateFile {
    /// Reads `path`, or standard input for `-`, and drops a byte order mark.
    pub fn read(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Self::copy(io::stdin()).explain("cannot read a state from standard input");
        }
        let copied = File::open(path).map_err(Problem::from).and_then(Self::copy);
        copied.explain(format_args!("cannot read `{}`", path.display()))
    }

    fn copy(source: impl Read) -> Result<Self> {
        let (mut source, mut start) = (BufReader::new(source), Vec::new());
        source.by_ref().take(BOM.len() as u64).read_to_end(&mut start)?;
        if UTF_16_BOMS.iter().any(|bom| start.starts_with(bom)) {
            return Err(Problem::new("it is UTF-16").hint("save it as UTF-8"));
        }
        let text = start.strip_prefix(BOM).unwrap_or(&start).chain(source);
        let mut file = tempfile::tempfile().explain("cannot make a temporary file")?;
        let size = io::copy(&mut text.take(MAX_STATE_BYTES + 1), &mut file)?;
        if size > MAX_STATE_BYTES {
            return Err(Problem::new(format!("it is larger than {} MiB", MAX_STATE_BYTES >> 20)));
        }
        Self::of(file)
    }

    /// Takes a file that nobody else can change.
    pub fn of(mut file: File) -> Result<Self> {
        let size = file.metadata()?.len();
        file.rewind()?;
        Ok(Self { stamp: StateStamp::read(&file)?, file: Arc::new(file), size })
    }
}
