//! `outrider install`, `upgrade`, `site`, `backup` and `restore`

pub mod backup;
mod common;
pub mod install;
pub mod manage;

pub(super) use common::{Namespace, installed_api};
