//! What the server does with configuration versions. Handlers and other features call only this.

mod files;
mod uploads;

pub use files::{Files, Text};
pub use uploads::{
    NewConfiguration, create_configuration, get_configuration, list_configurations, open_archive,
    upload_configuration,
};
