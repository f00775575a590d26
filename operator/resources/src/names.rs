//! The names by which the `gantry` command finds what the operator has made for a cluster.

/// Its value is the cluster's name.
pub const CLUSTER_LABEL: &str = "mq.gantry.dev/cluster";

/// The Secret with the first admin's credentials.
pub fn admin_secret(cluster: &str) -> String {
    format!("{cluster}-admin")
}
