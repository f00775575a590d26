//! Who a caller is, and what it may do: the one decision that every port of every server passes through.
//!
//! A server has one [`Guard`], which knows the keys and the users. Each connection has a [`Caller`], which says
//! whether an [`Act`] is allowed. Neither knows a protocol: [`remoting`] turns requests into acts, and refuses every
//! code that it does not list, and [`grpc`] reads a call's signature. `docs/security.md` states the rules.

pub mod account;
pub mod apache;
mod audit;
mod caller;
mod config;
pub mod grpc;
mod guard;
mod keys;
mod passes;
mod proof;
mod quota;
mod refusals;
pub mod remoting;
mod rights;

pub use audit::Audit;
pub use caller::Caller;
pub use config::{AccessConfig, Mode};
pub use guard::{Guard, UserEntries};
pub use keys::{KeySource, read_credentials};
pub use proof::Proof;
pub use rights::Act;
