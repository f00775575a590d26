//! What every Gantry server needs around its real work: a settings file, logs, listening sockets, TLS and limits
//! for those who connect, probes, and the signal to stop. Nothing here knows RocketMQ's requests.

mod clock;
mod door;
mod files;
mod listen;
mod logs;
mod newest;
mod probes;
mod process;
mod settings;
mod values;

pub use clock::now_ms;
pub use door::{Descriptor, Dismissal, Door, DoorConfig, Seat, read_trust};
pub use files::{Unreadable, read_text};
pub use listen::{BindError, accept, bind};
pub use logs::{LogFormat, init_logging};
pub use newest::Newest;
pub use probes::{render, serve_probes};
pub use process::stop_signal;
pub use settings::{Settings, SettingsError};
pub use values::{parse_addresses, parse_name, parse_time, split_list};
