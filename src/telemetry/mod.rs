//! The process's own log, traces and metrics.
