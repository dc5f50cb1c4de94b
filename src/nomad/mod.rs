//! A typed client for the parts of the Nomad API that the dispatcher uses.
