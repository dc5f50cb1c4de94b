//! Configurations and snapshots as gzipped tar archives. Every function here blocks.

mod absolute_links;
mod gunzip;
mod ignore;
mod links;
mod pack;
mod quota;
mod unpack;
mod upload;

pub use links::Links;
pub use pack::pack;
#[cfg(feature = "server")]
pub(crate) use unpack::for_each_entry;
pub use unpack::unpack;
pub use upload::copy_upload;
pub(crate) use upload::pack_upload;

#[cfg(test)]
mod tests;
