//! Reads and writes the gzipped tar archives that carry configurations and snapshots.
