//! The sandbox, tried by real `local-exec` provisioners against files that the test planted.

mod denials;
mod grants;
mod host;
