//! The server and its agents on a real Nomad.
