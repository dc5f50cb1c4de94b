//! Engines and providers: downloads, verification and the node cache.
