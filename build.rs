//! Gives the linker `layout.ld`, for a release build.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    // The default linkers, GNU's and LLVM's, take such a script. Others, such as mold, do not.
    let flags = var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let has_own_linker = ["RUSTC_LINKER", "MOLD_PATH"].iter().any(|name| var(name).is_ok())
        || ["fuse-ld", "ld-path", "linker"].iter().any(|flag| flags.contains(flag));
    if var("PROFILE").is_ok_and(|profile| profile == "release")
        && var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux")
        && !has_own_linker
    {
        println!("cargo::rustc-link-arg-bins=-T{}/layout.ld", env!("CARGO_MANIFEST_DIR"));
    }
}
