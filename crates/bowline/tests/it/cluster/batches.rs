//! `bowline batch --server`.

use std::process::Command;

use super::{BRIEF, Cluster};
use crate::batch::running_again::{kill_repeatedly, unbroken_table, without_costs};
use crate::batch::{TASK, copy, counts, world_of};
use crate::serve::{Server, TOKEN};
use crate::support::*;

fn remote(world: &World, servers: &[&Server], args: &[&str]) -> Command {
    let mut command = world.command(&[&["batch"], args].concat());
    command
        .args(servers.iter().map(|server| format!("--server=http://{}", server.address)))
        .env("BOWLINE_TOKEN", TOKEN);
    command
}

#[test]
fn on_three_nodes_fifty_kills_and_a_dead_node_repeat_no_item() {
    const ITEMS: usize = 150;
    let Some(cluster) = Cluster::new(BRIEF, copy) else { return };
    let nodes = [(); 3].map(|()| cluster.node(&[]));
    let world = world_of(ITEMS);
    let args = [TASK, &["--jobs", "3", "--merge", "all.csv", "--quiet"]].concat();
    let mut starts = 0;
    let kills = kill_repeatedly(&world, &cluster.provider, 50, || {
        starts += 1;
        if starts == 40 {
            nodes[0].signal(nix::sys::signal::Signal::SIGKILL);
        }
        remote(&world, &nodes.each_ref(), &args)
    });
    assert_eq!(kills, 50);
    assert_eq!(without_costs(&world.read("all.csv")), without_costs(&unbroken_table(ITEMS)));
}

#[test]
fn checks_come_from_the_operators_copy_of_the_task() {
    let task = "prompt = 'Copy <<{input}>> to <<out/{stem}.json>>'\nchecks = ['sh check.sh {input}']\n[[artifacts]]\npath = 'out/{stem}.json'";
    let (served, provider) = (world_of(0), provider(copy));
    served.write("../task.toml", task).write("../check.sh", "grep -q 1 \"$1\"");
    let server = Server::start(&served, &provider, &["--task", "copy=../task.toml"]);
    let world = world_of(0);
    world.write("task.toml", task).write("check.sh", "grep -q 1 \"$1\"").write("private.txt", "Mine");
    world
        .write("in/a #1?.txt", "[1]")
        .write("in/b.txt", "[2]")
        .write("in/c.txt", "[1]")
        .write("in/d.txt", "[1]");
    let run = |more: &[&str]| {
        Ran::of(&mut remote(
            &world,
            &[&server],
            &[&["--task", "task.toml", "--each", "in/*", "--json"], more].concat(),
        ))
    };
    run(&["--check", "true"]).exits(2).says("operator");
    run(&["--allow-net"]).exits(2);
    run(&["--total-cost", "1"]).exits(2).says("--max-cost");
    assert_eq!(
        counts(&run(&["--total-cost", "0.1", "--max-cost", "0.05", "--jobs", "1"]).exits(5)),
        [1, 0, 1, 2]
    );
    assert_eq!(counts(&run(&[]).exits(3)), [3, 1, 1, 0]);
    assert_eq!((world.read("out/a #1?.json").as_str(), world.exists("out/b.json")), ("[1]", false));
    world.write("check.sh", "true");
    run(&[]).exits(3).says("the same as the operator's");
    assert!(
        served.workspace().join("batch").read_dir().unwrap().all(|folder| !folder
            .unwrap()
            .path()
            .join("private.txt")
            .exists())
    );
}

#[test]
fn a_request_that_the_provider_refuses_fails_only_its_item() {
    let provider =
        provider(|request: &bowline_testkit::Received| match crate::batch::named(request)[0].as_str() {
            "in/0.txt" => bowline_testkit::Reply::status(400),
            _ => copy(request),
        });
    let (served, world) = (world_of(0), world_of(3));
    let server = Server::start(&served, &provider, &[]);
    assert_eq!(counts(&Ran::of(&mut remote(&world, &[&server], TASK)).exits(3)), [2, 0, 1, 0]);
}
