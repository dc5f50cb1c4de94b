//! Masks, batches and ships the log of a job.
