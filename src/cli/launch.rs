//! Flags that say where and how agents are started.
