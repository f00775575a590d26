//! What a member of an automatic group does with its clients, which follows from its role.
//!
//! | Role | Duty |
//! |---|---|
//! | Master | Serve |
//! | Slave | Relay to the master, and part with each client once the stable address leads there |
//! | Seeking, Claiming, Leaving | Hold requests until one of the above applies |
//!
//! A broker with a fixed role always serves.

use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Duty {
    #[default]
    Serve,
    Hold,
    Relay {
        master: Arc<str>,
        /// A client that connects anew reaches the master.
        has_moved: bool,
    },
}

/// What every connection watches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Orders {
    pub duty: Duty,
    /// Each rise tells the connections that are open to part with their clients, and to relay nothing. What they still
    /// receive may be old, and have been repeated to another master long since.
    pub dismissals: u64,
}
