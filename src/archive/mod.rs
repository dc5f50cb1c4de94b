//! Configurations and snapshots as gzipped tar archives. Every function here blocks.

mod absolute_links;
#[cfg(feature = "server")]
mod assembly;
mod gunzip;
mod ignore;
mod links;
mod pack;
mod quota;
mod unpack;
mod upload;

#[cfg(feature = "server")]
pub(crate) use assembly::{Assembly, Selection};
#[cfg(feature = "server")]
pub(crate) use ignore::MAX_IGNORE_BYTES;
pub use links::Links;
pub use pack::pack;
#[cfg(feature = "server")]
pub(crate) use unpack::for_each_entry;
pub use unpack::unpack;
pub use upload::copy_upload;
pub(crate) use upload::pack_upload;

#[cfg(test)]
mod tests;
