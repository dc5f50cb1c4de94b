//! `outrider agent`, mostly against control planes other than Outrider's own.

mod carrying;
mod faults;
mod jobs;
pub mod other_plane;
#[cfg(feature = "server")]
mod outages;
mod settings;
