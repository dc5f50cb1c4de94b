//! Decides where `init` gets providers from, and fills the cache with what it fetched.
