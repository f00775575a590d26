//! Everything that producers ask for. Sends, single and batched, are the path that decides the broker's speed.
//!
//! A connection gathers the sends of one read in a [`Sends`], which borrows from its receive buffer. They are stored
//! under one lock, wait for one commit, and are answered from one [`Receipts`]. A body is copied once, into the log's
//! write buffer, and a message costs no allocation, lock or system call of its own.

mod admission;
mod delivery;
mod directory;
mod header;
mod recall;
mod receipts;
mod redrive;
mod replies;
mod retries;
mod sends;
mod stamp;
mod transactions;

use gantry_protocol::Refused;
use gantry_protocol::code::reply;

pub use admission::{Admission, Sends};
pub use directory::{Directory, Listed};
pub use header::SendHeader;
pub use recall::Recalls;
pub use receipts::Receipts;
pub use redrive::dead_letters;
pub use replies::Replies;
pub use retries::Retries;
pub use sends::Producers;
pub use transactions::{Resolution, Transactions};

fn illegal(remark: impl Into<String>) -> Refused {
    Refused::new(reply::MESSAGE_ILLEGAL, remark)
}
