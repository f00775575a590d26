//! `gantry status` and `gantry top`.

use crate::harness::{Cluster, Process, columns, wait_until};

#[test]
fn status_is_well_until_a_slave_or_a_master_goes() {
    let mut cluster = Cluster::with_brokers("{masters: 2, slavesPerMaster: 1, failover: Manual}");
    assert_eq!(
        columns(&cluster.json("status")["brokers"], "name phase members"),
        ["broker-a Active 2", "broker-b Active 2"]
    );
    let text = cluster.text("status");
    assert!(text.iter().any(|line| line.contains(" 2/2 0B ")) && text[text.len() - 1] == "All is well.", "{text:?}");

    cluster.stop("broker-a-1");
    cluster.stop("broker-b-0");
    wait_until(|| cluster.run("status").stdout.contains(&"broker-a: 1 of its 2 members are in sync".into()));
    assert!(cluster.run("status").exits_with(8, "needs attention").contains(&"broker-b: it has no master".into()));
    assert!(cluster.text("top").contains(&"! broker-b: it has no master".into()));
}

#[test]
fn a_member_tells_its_role_and_takes_over_when_it_is_named() {
    let cluster = Cluster::with_brokers("{masters: 1}");
    let status = |id| cluster.text(&format!("broker status {}", cluster.server(&format!("broker-a-{id}")).0));
    let slave = (0..2).find(|&id| status(id)[0] == "role: Slave").unwrap();
    assert!(status(1 - slave).contains(&"in sync: 0, 1".into()));

    let told = cluster.text(&format!("broker handover broker-a --to {slave}"));

    assert_eq!(told, [format!("broker-a: member {slave} is the master")]);
    wait_until(|| status(slave)[0] == "role: Master" && status(1 - slave)[0] == "role: Slave");
}

#[test]
fn off_a_terminal_top_prints_plain_views_and_ends() {
    let cluster = Cluster::start();
    for topic in ["busy", "idle"] {
        cluster.run(&format!("topic create {topic} --queues 1")).success();
    }
    cluster.run("send busy first").success();
    cluster.run("consume busy --group g --count 1").success();
    // A rate lasts for ten seconds, which a loaded machine may take between two commands.
    let mut sent = 0;
    wait_until(|| {
        sent += cluster.send_numbers("busy", 50).len();
        let view = cluster.json("top");
        assert_eq!(columns(&view["lags"], "group topic lag"), [format!("g busy {sent}")]);
        columns(&view["topics"], "name") == ["busy"] && view["brokers"][0]["rateIn"]["messagesPerSecond"] != 0.0
    });
    let text = cluster.text("top --count 2 --interval 100ms");
    assert_eq!(text.iter().filter(|line| line.starts_with("g busy ")).count(), 2, "{text:?}");
    assert!(!text.concat().contains('\x1b'));

    let mut endless = cluster.spawn("top --count 1000000 --interval 100ms");
    endless.stdout.close();
    endless.wait().success();
}

#[test]
fn exit_codes_tell_an_absent_cluster_from_a_wrong_command_line() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    Process::start(&["status", "-n", &closed]).wait().exits_with(4, "no name server answers");
    Process::start(&["status", "--namespace", "shop"]).wait().exits_with(2, "--cluster");
    Process::start(&["completions", "zsh", "--json"]).wait().exits_with(2, "no results to print as JSON");
    for shell in ["bash", "zsh", "fish"] {
        assert!(Process::start(&["completions", shell]).wait().success().concat().contains("redrive"), "{shell}");
    }
}
