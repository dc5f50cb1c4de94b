//! `outrider agent` against control planes other than Outrider's own.

mod faults;
mod jobs;
mod other_plane;
mod settings;
