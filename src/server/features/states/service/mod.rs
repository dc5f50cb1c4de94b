//! A workspace's history of states: writing to it, reading states and outputs, and rolling back.

mod contents;
mod copied;
mod counts;
mod outputs;
mod read;
mod recovered;
mod renumber;
mod rescued;
mod rollback;
mod write;

pub use contents::{Contents, Difference, Object, read_contents};
pub use copied::{Original, keep_copied_state};
pub use counts::count_earlier_states;
pub use outputs::{Output, outputs_for, read_outputs, state_of_outputs};
pub use read::{
    author_of, current_state, get_version, list_versions, note_read, open_state, version_before,
};
pub use recovered::{StagedState, newest_set_aside};
pub use renumber::Renumber;
pub use rescued::keep_rescued_state;
pub use rollback::roll_back_state;
pub use write::{Announcement, announce_state, deliver_state, stamp_of, will_be_set_aside};
