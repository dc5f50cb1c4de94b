//! Engines and providers, content-addressed and shared by the node.
