//! The names that are the same on every server.

pub const HOSTNAME: &str = "outrider.internal";
/// The name by which Terraform Enterprise lets a module's source mean whichever server runs it.
pub const GENERIC_HOST: &str = "localterraform.com";
pub const ORGANIZATION: &str = "default";
pub const ORGANIZATION_ID: &str = "org-default";
pub const SERVICES: [&str; 4] = ["tfe.v2", "tfe.v2.1", "tfe.v2.2", "state.v2"];

/// The server's settings that are secret, and so have a variable but no flag.
pub const SECRETS: &[&str] = &[
    "OUTRIDER_ADMIN_TOKEN",
    "OUTRIDER_POOL_TOKEN",
    "OUTRIDER_DATABASE_URL",
    "OUTRIDER_INSTALLATION",
    "OUTRIDER_PREVIOUS_ENCRYPTION_PASSWORD",
    "TFE_ENCRYPTION_PASSWORD",
    "TFE_DATABASE_PASSWORD",
    "TFE_OBJECT_STORAGE_S3_ACCESS_KEY_ID",
    "TFE_OBJECT_STORAGE_S3_SECRET_ACCESS_KEY",
];
