//! What every black-box test needs: the tools, a scratch folder, and processes that end with it.

mod authority;
mod daemon;
mod external;
mod folder;
mod gitea;
mod loopback;
mod moto;
mod postgres;
mod process;
mod proxy;
mod s3;
mod scratch;
mod switch;
mod vault;
mod waiting;
mod web;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use authority::*;
pub use daemon::*;
pub use external::*;
pub use folder::*;
pub use gitea::*;
pub use loopback::*;
pub use moto::*;
pub use postgres::*;
pub use process::*;
pub use proxy::*;
pub use s3::*;
pub use scratch::*;
pub use switch::*;
pub use vault::*;
pub use waiting::*;
pub use web::*;

pub const ENGINES: [&str; 2] = ["terraform", "tofu"];
pub const NOBODY: u32 = 65534;

#[track_caller]
pub fn text(value: &serde_json::Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The binary under test; `OUTRIDER_TEST_BINARY` names another build, such as an installed one.
pub fn binary() -> PathBuf {
    std::env::var_os("OUTRIDER_TEST_BINARY")
        .map_or(env!("CARGO_BIN_EXE_outrider").into(), Into::into)
}

/// Where `scripts/tools` puts `bin/` and the provider mirror `plugins/`.
pub fn tools() -> PathBuf {
    let tools = std::env::var_os("OUTRIDER_TOOLS").map_or(repository().join(".tools"), Into::into);
    assert!(tools.join("bin").is_dir(), "{} is missing: run scripts/test", tools.display());
    tools
}

pub fn tool(name: &str) -> PathBuf {
    let path = tools().join("bin").join(name);
    assert!(path.exists(), "{} is missing: run scripts/test", path.display());
    path
}

/// An HTTP client that ignores the machine's proxies.
pub fn http() -> reqwest::blocking::Client {
    reqwest::blocking::Client::builder().no_proxy().timeout(PATIENCE).build().unwrap()
}

/// A command that inherits nothing from the machine, and finds the test tools first.
pub fn clean_command(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command
        .env_clear()
        .env("PATH", format!("{}/bin:/usr/bin:/bin:/usr/sbin:/sbin", tools().display()))
        .env("CHECKPOINT_DISABLE", "1")
        .env("AWS_EC2_METADATA_DISABLED", "true");
    command
}
