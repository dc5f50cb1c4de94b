//! The control plane, driven by the stock CLIs and by agents.
