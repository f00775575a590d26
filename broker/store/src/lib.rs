//! The commitLog engine: one log that holds every durable fact of a broker, and the indexes derived from it.
//!
//! A leader appends through [`Store::lock`], takes a [`Ticket`], and answers once the ticket is committed. Readers see
//! only what is committed. A follower takes the same bytes through [`Store::follow`]. There is no networking here.
//!
//! Deciding is kept apart from I/O. Appends change only memory; four steps ([`Store::write`], [`Store::sync`],
//! [`Store::tidy`] and [`Store::fire_timers`]) do the rest over a [`disk::Disk`]. [`Store::open`] runs them on threads,
//! and a test or a simulator calls them by hand. `docs/storage.md` gives the format and the reasons.

mod catalog;
pub mod disk;
mod error;
mod fold;
mod folder;
mod follow;
mod frame;
mod frames;
mod gather;
mod held;
mod hint;
mod history;
mod identity;
mod index;
mod inspect;
mod locate;
mod log;
mod lookup;
mod mend;
mod meters;
mod offset;
mod options;
mod pop;
mod progress;
mod read;
mod recover;
mod replay;
mod sector_file;
mod space;
mod state;
mod store;
mod threads;
mod tidy;
mod usage;
mod wounds;
mod write;

pub use catalog::{Change, Group, Key as TimerKey, Lock, Topic, Transaction};
pub use disk::Io;
pub use error::{Damage, Fault, FollowError, Lost, MendError, OpenError, ReadError, Refusal};
pub use folder::refuse_foreign;
pub use follow::Follower;
pub use held::{Fired, PendingTimers};
pub use history::{Epoch, History};
pub use inspect::{LostMessages, Repair, Report, check};
pub use log::Log;
pub use lookup::{By, Find};
pub use meters::{HeldIntake, Intake, Spread, Vitals};
pub use offset::{LogOffset, QueueOffset};
pub use options::{Flush, Options, WhenFull};
pub use pop::{Acknowledged, Handle, InFlight, Loans, Outcome, PopState, Selector, Take, TakeError, Taken, name_hash};
pub use progress::{Progress, Ticket};
pub use read::{Found, Read};
pub use state::Bounds;
pub use store::Store;
pub use usage::Usage;
