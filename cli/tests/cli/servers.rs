//! `gantry broker` and `gantry namesrv`, started from files.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;
use tempfile::NamedTempFile;

use crate::harness::{Process, some_port};

/// Runs `gantry VERB` on a file that holds `settings`.
fn start(verb: &str, settings: &str) -> (Process, NamedTempFile) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, settings).unwrap();
    (Process::start(&[verb, "-c", file.path().to_str().unwrap()]), file)
}

#[test]
fn a_bad_value_stops_the_start_with_its_file_line_and_key() {
    let (mut broker, file) = start("broker", "brokerName=broker-a\n\nflushDiskType=SOMETIMES\n");
    let place = format!("{}:3: flushDiskType=SOMETIMES", file.path().display());
    broker.wait().fails_with(&format!("{place}: expected SYNC_FLUSH or ASYNC_FLUSH"));
}

#[test]
fn the_settings_may_come_through_a_pipe() {
    let script = r#""$0" broker -c <(echo flushDiskType=SOMETIMES)"#;
    let stderr =
        std::process::Command::new("bash").args(["-c", script, env!("CARGO_BIN_EXE_gantry")]).output().unwrap().stderr;
    assert!(String::from_utf8(stderr).unwrap().contains(":1: flushDiskType=SOMETIMES"));
}

#[test]
fn a_broker_needs_a_name_server_address() {
    start("broker", "brokerName=broker-a").0.wait().fails_with("pass -n HOST:9876");
}

#[test]
fn an_unknown_key_is_reported_and_a_port_in_use_is_named() {
    let (taken, store) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
    let (address, store) = (taken.local_addr().unwrap(), store.path().display());
    let port = address.port();
    let settings = format!(
        "brokerNmae=a\nbindAddress=127.0.0.1\nlistenPort={port}\nnamesrvAddr={address}\nstorePathRootDir={store}"
    );
    for verb in ["broker", "namesrv"] {
        let ended = start(verb, &settings).0.wait();
        assert!(ended.stderr.contains(":1: brokerNmae has no effect"), "{ended:?}");
        ended.fails_with(&format!("uses port {port}, or change listenPort"));
    }
}

#[test]
fn a_name_server_is_unready_without_its_brokers_and_stops_on_sigterm() {
    let (mut server, metrics_port) = loop {
        let (port, metrics_port) = (some_port(), some_port());
        let settings = format!(
            "bindAddress=127.0.0.1\nlistenPort={port}\nmetricsPromExporterPort={metrics_port}\n\
             waitForBrokers=broker-a, broker-b\nwaitSecondsForService=3600"
        );
        let (mut server, _file) = start("namesrv", &settings);
        let line = server.stderr.next().unwrap();
        if line.contains("is listening") {
            break (server, metrics_port);
        }
        assert!(line.contains("cannot listen"), "{line}");
    };
    let get = |path: &str| {
        let mut stream = TcpStream::connect(("127.0.0.1", metrics_port)).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        reply
    };
    assert!(get("/readyz").ends_with("waiting for broker-a, broker-b to register\n"));
    assert!(get("/metrics").contains("\ngantry_namesrv_brokers 0\n"));
    server.signal(Signal::TERM);
    server.wait().success();
}
