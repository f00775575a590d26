//! A broker that RocketMQ's Remoting and gRPC clients can use.
//!
//! Start reading at `connection`, which owns a client's socket, and at `handlers`, which says who answers what.
//! `produce` and `consume` hold the two paths of a message, `grpc` translates onto them, and `broker` puts the parts together.

mod answer;
mod broker;
mod clients;
mod config;
mod connection;
mod consume;
mod disk_reads;
mod duty;
mod gate;
mod grpc;
mod handlers;
mod kubernetes;
mod lag;
mod listeners;
mod live;
mod lookups;
mod metrics;
mod peer;
mod pop;
mod produce;
mod readiness;
mod reconfigure;
mod registration;
mod replication;
mod roster;
mod routes;
mod scaling;
mod space;
mod stable;
mod status;
mod steward;
mod survey;
mod tables;
mod topics;
mod traffic;
mod users;

pub use broker::Broker;
pub use config::{Config, External, Role, RosterPlace};
