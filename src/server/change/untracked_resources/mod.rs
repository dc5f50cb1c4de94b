//! Resources that an apply may have created, going by its logs, and that its state lacks.

mod log;
mod report;
mod survey;

pub use survey::Survey;
