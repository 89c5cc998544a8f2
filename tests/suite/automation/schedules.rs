use std::fs;

use serde_json::{Value, json};

use super::{ended, file, logged, prompts};
use crate::{
    agents::desk,
    support::{assert_holds, each, node::Node, until},
};

async fn history(node: &Node, name: &str) -> Value {
    node.json(&["schedule", "history", name, "--limit", "1000"]).await
}

async fn newest_with(node: &Node, name: &str, status: &str) -> Value {
    let find = async || {
        let all = history(node, name).await;
        all.as_array().unwrap().iter().find(|run| run["status"] == status).cloned()
    };
    until(&format!("{name} has a run that is {status}"), async || find().await.is_some()).await;
    find().await.unwrap()
}

/// As if the host had been away since then.
fn make_due_in_2020(node: &Node) -> std::io::Result<()> {
    let db = rusqlite::Connection::open(node.path("hansa.db")).unwrap();
    assert!(db.execute("UPDATE schedules SET next_at = 1577847600000", []).unwrap() > 0);
    Ok(())
}

#[tokio::test]
async fn a_time_that_the_clocks_skip_or_repeat_comes_once() {
    let node = Node::new("desk", json!({})).await;
    let next = async |cron, after| {
        let zone = ["--timezone", "America/New_York", "--count", "2"];
        node.json(&[&["schedule", "next", cron, "--after", after], &zone[..]].concat()).await
    };
    let spring = json!(["2027-03-14T07:00:00Z", "2027-03-15T06:30:00Z"]);
    assert_eq!(next("30 2 * * *", "2027-03-14").await, spring);
    let autumn = json!(["2027-11-07T05:30:00Z", "2027-11-08T06:30:00Z"]);
    assert_eq!(next("30 1 * * *", "2027-11-07T00:00:00Z").await, autumn);
    assert_eq!(next("30 1 * * *", "2027-11-07T06:10:00Z").await[0], autumn[1]);
    assert_eq!(next(" 30 2,14 * * SUN ", "2027-03-14").await[0], spring[0]);

    node.fails(&["schedule", "next", "61 * * * *"], "is not a cron pattern").await;
    node.fails(&["schedule", "next", "*/90 * * * *"], "longer than its field").await;
    node.fails(&["schedule", "next", "0 0 30 2 *"], "no time to come matches").await;
    node.fails(&["schedule", "next", "@daily", "--timezone", "Oslo"], "no time zone").await;
}

#[tokio::test]
async fn a_day_field_that_starts_with_a_star_joins_the_other_by_and() {
    let node = Node::new("desk", json!({})).await;
    for (cron, days) in [
        ("0 9 1-7 * */7", ["01-03", "02-07", "03-07"]),
        ("0 0 9 1-7 * */7", ["01-03", "02-07", "03-07"]),
        ("0 9 */2 * mon", ["01-11", "01-25", "02-01"]),
        ("0 9 1-31/2 * mon", ["01-01", "01-03", "01-04"]),
        ("0 9 2 */1 sun", ["01-02", "01-03", "01-10"]),
    ] {
        let from = ["--after", "2027-01-01", "--timezone", "UTC", "--count", "3"];
        let times = node.json(&[&["schedule", "next", cron], &from[..]].concat()).await;
        assert_eq!(times, json!(days.map(|day| format!("2027-{day}T09:00:00Z"))), "{cron}");
    }
}

#[tokio::test]
async fn runs_never_overlap_and_their_results_reach_the_output() {
    let (model, node) = desk(json!({})).await;
    node.ok(&["schedule", "add", "Tick", "hold", "--cron", "* * * * * *"]).await;
    model.holds(1).await;
    let skipped = newest_with(&node, "tick", "skipped").await;
    assert_eq!(skipped["error"], "its last run has not ended");
    node.fails(&["schedule", "run", "tick"], "its last run has not ended").await;
    assert_eq!(model.calls(), 1);

    model.release();
    assert_eq!(newest_with(&node, "tick", "done").await["text"], "first half, second half");
    until("it runs again", async || logged(&node, "tick: first half, second half") > 1).await;
    node.ok(&["schedule", "remove", "tick"]).await;
    assert_eq!(node.json(&["schedule", "list"]).await, json!([]));
    node.fails(&["schedule", "run", "tick"], "there is no schedule").await;
}

#[tokio::test]
async fn missed_times_make_one_run_or_none_and_a_single_time_comes_once() {
    let (model, mut node) = desk(json!({})).await;
    let add = async |words: &[&str]| node.ok(&[&["schedule", "add"], words].concat()).await;
    add(&["late", "made up", "--cron", "0 3 29 2 *"]).await;
    add(&["lapsed", "never", "--cron", "0 3 29 2 *", "--skip-missed"]).await;
    add(&["once", "single", "--at", "2100-01-01 09:00", "--timezone", "Asia/Tokyo"]).await;
    assert_eq!(node.json(&["schedule", "list"]).await[2]["next_at"], "2100-01-01T00:00:00Z");

    // The second time, it is as if the host had died before it could move the schedules on.
    for _ in 0..2 {
        node.while_stopped(make_due_in_2020).await;
        let list = async || each(&node.json(&["schedule", "list"]).await, "next_at");
        until("they move on", async || !list().await.to_string().contains("2020-")).await;
        assert_eq!(list().await[2], Value::Null);
        for (name, status) in [("late", "done"), ("lapsed", "skipped"), ("once", "done")] {
            newest_with(&node, name, status).await;
            assert_eq!(each(&history(&node, name).await, "status"), json!([status]));
        }
    }
    let mut asked = prompts(&model);
    asked.sort();
    assert_eq!(asked, ["made up", "single"]);
}

#[tokio::test]
async fn a_single_time_that_cannot_start_is_told_of() {
    let (_model, mut node) =
        desk(json!({ "safety": { "unattended": { "runsPerHour": 1 } } })).await;
    node.ok(&["schedule", "add", "once", "single", "--at", "2100-01-01 09:00"]).await;
    node.ok(&["schedule", "run", "once"]).await;
    newest_with(&node, "once", "done").await;
    node.while_stopped(make_due_in_2020).await;
    until("its output hears", async || logged(&node, "once failed: it has run 1 times") == 1).await;
}

#[tokio::test]
async fn what_could_not_run_is_refused_when_it_is_added() {
    let (_model, node) = desk(json!({})).await;
    node.ok(&["schedule", "add", "taken", "hi", "--cron", "@yearly"]).await;
    for (words, cause) in [
        (&["taken", "hi", "--cron", "@daily"][..], "there is a schedule taken"),
        (&["a/b", "hi", "--cron", "@daily"], "cannot be a name"),
        (&["a", " ", "--cron", "@daily"], "no text"),
        (&["a", "hi", "--at", "2020-01-01"], "in the past"),
        (&["a", "hi", "--cron", "@daily", "--agent", "mian"], "the agent mian"),
        (&["a", "hi", "--cron", "@daily", "--output", "pigeon"], "logs"),
        (&["a", "--cron", "@daily", "--workflow", "none.yaml"], "no such file"),
    ] {
        node.fails(&[&["schedule", "add"], words].concat(), cause).await;
    }
    assert_eq!(each(&node.json(&["schedule", "list"]).await, "name"), json!(["taken"]));
}

#[tokio::test]
async fn a_workflow_is_read_for_each_run_and_one_that_has_gone_is_told_of() {
    let (_model, mut node) = desk(json!({})).await;
    let flow = |word| {
        format!("inputs: {{who: }}\nsteps: [{{id: a, prompt: '{word} {{{{ inputs.who }}}}'}}]")
    };
    let path = file(&node, "greet.yaml", flow("hello"));
    let add = ["schedule", "add", "greet", "--cron", "@yearly", "--workflow", &path];
    node.fails(&add, "the input who needs a value").await;
    node.ok(&[&add[..], &["--input", "who=Ada"]].concat()).await;
    node.put("greet.yaml", flow("goodbye"));
    assert_eq!(node.ok(&["schedule", "run", "greet"]).await, "echo: goodbye Ada\n");

    fs::remove_file(path).unwrap();
    node.while_stopped(make_due_in_2020).await;
    let failed = newest_with(&node, "greet", "failed").await;
    assert_holds(failed["error"].as_str().unwrap(), &["greet.yaml: there is no such file"]);
    until("the owner is told", async || logged(&node, "greet failed") == 1).await;
}

#[tokio::test]
async fn scheduled_backups_can_be_restored_and_only_the_newest_stay() {
    let (mut node, folder) = (Node::start("desk", json!({})).await, tempfile::tempdir().unwrap());
    let path = folder.path().to_str().unwrap();
    let add = ["schedule", "add", "nightly", "--cron", "@yearly", "--backup", path, "--keep", "2"];
    node.fails(&add, "hansa secret set backup").await;
    node.ok(&["secret", "set", "backup", "correct horse"]).await;
    node.ok(&add).await;
    fs::write(folder.path().join("nightly.notes"), "mine").unwrap();
    let mut written = Vec::new();
    for _ in 0..3 {
        let run = ended(&node, &node.json(&["schedule", "run", "nightly", "--detach"]).await).await;
        written.push(run["text"].as_str().unwrap().split(' ').nth(1).unwrap().to_owned());
    }
    let kept: Vec<_> = written.iter().map(|file| fs::exists(file).unwrap()).collect();
    assert_eq!((kept, fs::read_dir(path).unwrap().count()), (vec![false, true, true], 3));

    let mut copy = Node::new("spare", json!({})).await;
    copy.env.push(("HANSA_PASSPHRASE", "correct horse".into()));
    assert_eq!(copy.json(&["restore", &written[2], "--force"]).await["name"], "desk");
    // The backup holds its own run, which was under way.
    node.stop().await;
    copy.boot().await;
    assert_eq!(
        each(&history(&copy, "nightly").await, "status"),
        json!(["cancelled", "done", "done"])
    );
}
