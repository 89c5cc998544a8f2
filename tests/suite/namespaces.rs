//! Small networks of namespaces, bridges and NAT, and small disks.
//!
//! A test runs itself again inside a network namespace of its own, and builds the rest from there.
//! Nothing touches the machine's network, and it all goes when the processes do.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

use crate::support::{
    lacks, merged,
    node::{HANSA, Node, text},
};

const INSIDE: &str = "HANSA_TEST_IN_NAMESPACE";
/// This process's address on the bridge `wan`, which stands for the internet.
pub(crate) const WORLD: &str = "198.51.100.1";

/// True inside the namespace, where the test should go on. Outside, it runs the test there.
pub(crate) fn isolated() -> bool {
    if std::env::var_os(INSIDE).is_some() {
        run(&[], "ip link set lo up; ip link add name wan type bridge; ip link set wan up");
        run(&[], &format!("ip address add {WORLD}/24 dev wan"));
        return true;
    }
    let mut unshare = Command::new("unshare");
    unshare
        .args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"))
        .args(["--net", "--mount"]);
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap());
    for (program, package) in [("ip", "iproute2"), ("nft", "nftables"), ("nsenter", "util-linux")] {
        if Command::new(program).env("PATH", &path).arg("-V").output().is_err() {
            lacks(&format!("the program {program}, from {package}"));
            return false;
        }
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let test =
        unshare.arg(std::env::current_exe().unwrap()).args(["--exact", &name, "--include-ignored"]);
    let output = test.arg("--show-output").env(INSIDE, "1").env("PATH", path).output().unwrap();
    let (said, complaint) = (text(&output.stdout), text(&output.stderr));
    if complaint.starts_with("unshare:") {
        lacks(&format!("the right to make network namespaces ({})", complaint.trim()));
    } else {
        // Indented, so that it is not taken for this run's own results.
        let shown = said.replace('\n', "\n    | ");
        assert!(output.status.success() && said.contains("1 passed"), "{shown}{complaint}");
        said.lines()
            .filter(|line| line.starts_with("measured"))
            .for_each(|line| println!("{line}"));
    }
    false
}

/// Slows what this process's own hosts send to the machines.
pub(crate) fn limit_uplink(rate: &str) {
    run(&[], "tc qdisc add dev wan root handle 1: htb default 1");
    run(&[], &format!("tc class add dev wan parent 1: classid 1:1 htb rate {rate}"));
}

/// How many bytes have gone over that uplink.
pub(crate) fn uplink_bytes() -> u64 {
    let shown = Command::new("tc").args(["-s", "-j", "qdisc", "show", "dev", "wan"]).output();
    let shown: Value = serde_json::from_slice(&shown.unwrap().stdout).unwrap();
    shown[0]["bytes"].as_u64().unwrap()
}

pub(crate) fn run(wrapper: &[String], script: &str) {
    let mut words = wrapper.iter().map(String::as_str).chain(["sh", "-ec", script]);
    let output = Command::new(words.next().unwrap()).args(words).output().unwrap();
    assert!(output.status.success(), "{script}: {}", text(&output.stderr));
}

/// A network namespace. It lasts as long as the `cat` that holds it.
pub(crate) struct Machine(Child);

impl Machine {
    fn new() -> Self {
        let mut holder = Command::new("unshare");
        holder.args(["--net", "sh", "-c", "ip link set lo up && echo && exec cat"]);
        let mut holder = holder.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        std::io::Read::read_exact(holder.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        Self(holder)
    }

    /// A machine on the bridge, with `address` as its `eth0`.
    pub(crate) fn public(address: &str) -> Self {
        let machine = Self::new();
        let (cable, pid) = (machine.cable(), machine.0.id());
        run(&[], &format!("ip link add name {cable} type veth peer name eth0 netns {pid}"));
        run(&[], &format!("ip link set {cable} master wan up"));
        machine.set_address(address);
        machine
    }

    /// A home router at `address`, and the one machine behind it. No hole can be punched through
    /// a router that picks `random_ports`.
    pub(crate) fn behind_nat(address: &str, subnet: u8, random_ports: bool) -> (Self, Self) {
        let (router, machine) = (Self::public(address), Self::new());
        let (pid, ports) = (machine.0.id(), if random_ports { "fully-random" } else { "" });
        router.run(&format!(
            "ip link add name lan type veth peer name eth0 netns {pid}
             ip address add 192.168.{subnet}.1/24 dev lan; ip link set lan up
             echo 1 > /proc/sys/net/ipv4/ip_forward
             nft 'add table ip home
                  add chain ip home out {{ type nat hook postrouting priority 100; }}
                  add rule ip home out oifname eth0 masquerade {ports}
                  add chain ip home in {{ type filter hook input priority 0; policy drop; }}'"
        ));
        machine.set_address(&format!("192.168.{subnet}.2"));
        machine.run(&format!("ip route add default via 192.168.{subnet}.1"));
        (router, machine)
    }

    fn cable(&self) -> String {
        format!("v{}", self.0.id())
    }

    fn wrapper(&self) -> Vec<String> {
        vec!["nsenter".into(), format!("--net=/proc/{}/ns/net", self.0.id())]
    }

    pub(crate) fn run(&self, script: &str) {
        run(&self.wrapper(), script);
    }

    pub(crate) fn set_address(&self, address: &str) {
        self.run(&format!(
            "ip -4 address flush dev eth0; ip address add {address}/24 dev eth0; ip link set eth0 up"
        ));
    }

    /// Cuts the machine off, or connects it again, without its interface seeing any change.
    pub(crate) fn set_reachable(&self, reachable: bool) {
        let bridge = if reachable { "master wan" } else { "nomaster" };
        run(&[], &format!("ip link set {} {bridge}", self.cable()));
    }

    /// Starts a host that listens on the default ports of this machine.
    pub(crate) async fn start(&self, name: &str, config: Value) -> Node {
        self.start_program(HANSA.as_ref(), name, config).await
    }

    pub(crate) async fn start_program(&self, program: &Path, name: &str, config: Value) -> Node {
        let defaults = json!({ "federation": { "listen": null } });
        let mut node = Node::with_program(program.into(), name, merged(defaults, config)).await;
        node.wrapper = self.wrapper();
        node.boot().await;
        node
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

/// A file system of a few megabytes, which takes a folder's place and its contents.
pub(crate) struct SmallDisk(PathBuf);

impl SmallDisk {
    pub(crate) fn under(folder: &Path) -> Self {
        let at = folder.display();
        run(&[], &format!("cd '{at}'; mount -t tmpfs -o size=8m tmpfs '{at}'; cp -a . '{at}'"));
        Self(folder.into())
    }

    pub(crate) fn fill(&self) {
        let full = fs::write(self.0.join("filler"), vec![1; 8 << 20]).unwrap_err();
        assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
    }

    pub(crate) fn free(&self) {
        fs::remove_file(self.0.join("filler")).unwrap();
    }
}

/// The switch and the failing `bwrap` are made up, in the test's own mount namespace.
#[tokio::test]
async fn doctor_gives_the_apparmor_steps_where_user_namespaces_are_restricted() {
    if !isolated() {
        return;
    }
    let mut node = Node::new("desk", json!({})).await;
    node.put(
        "bin/bwrap",
        "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied'\nexit 1\n",
    );
    let bin = node.path("bin").display().to_string();
    run(&[], &format!("chmod +x {bin}/bwrap; mount -t tmpfs tmpfs /proc/sys/kernel"));
    node.env.push(("PATH", bin));
    for value in ["0", "1"] {
        run(&[], &format!("echo {value} >/proc/sys/kernel/apparmor_restrict_unprivileged_userns"));
        let said = text(&node.run(&["doctor"]).await.stdout);
        assert!(said.contains("setting up uid map"), "{said}");
        for step in
            ["apparmor-profiles", "apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"]
        {
            assert_eq!(said.contains(step), value == "1", "{said}");
        }
    }
}
