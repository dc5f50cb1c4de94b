//! What the server does with modules. Handlers and other features call only this.

mod aliases;
mod manual;
mod package;
mod publish;
mod read;
mod sources;
mod tags;
mod uses;

pub use aliases::{Alias, add_alias, delete_alias, hosts, keep_namespace, list_aliases, own_names};
pub use package::MAX_MODULE_BYTES;
pub use publish::{
    connect_module, create_module, create_version, delete_modules, delete_version, upload_version,
};
pub use read::{
    Entry, find_module, get_module, list_modules, manual_of, modules_named, open_archive,
};
pub use tags::{NewTag, modules_of_repository, new_tags, publish_tag};
pub use uses::{UseObserver, record_fetched, users_of};

pub use super::queries::Search;
