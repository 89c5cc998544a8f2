//! Every list that grows gives all its rows, once each, a page at a time.

use std::collections::BTreeSet;

use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    books_agree, each,
    history::{History, RARE},
    merged,
    model::{ModelServer, calls},
    node::{Node, text},
};

const ROWS: u32 = 300;
const PAGE: usize = 37;

async fn filled(model: &ModelServer) -> History {
    let history = History::start(model).await;
    history.fill(1..=ROWS);
    history
}

async fn whole(history: &History, list: &str) -> Vec<Value> {
    let (rows, next) = history.page(&format!("{list}&limit=100000")).await;
    assert_eq!(next, None, "{list}");
    rows
}

/// Each page of a list. `between` runs before each page but the first.
async fn pages(history: &History, list: &str, mut between: impl AsyncFnMut()) -> Vec<Vec<Value>> {
    let (first, mut next) = history.page(&format!("{list}&limit={PAGE}")).await;
    let mut pages = vec![first];
    while let Some(cursor) = next {
        assert_eq!(pages.last().unwrap().len(), PAGE, "{list}");
        between().await;
        let (rows, after) = history.page(&format!("{list}&limit={PAGE}&before={cursor}")).await;
        assert!(!rows.is_empty(), "{list}");
        pages.push(rows);
        next = after;
    }
    pages
}

fn assert_distinct(rows: &[Value], least: u32, list: &str) {
    let distinct: BTreeSet<_> = rows.iter().map(Value::to_string).collect();
    assert_eq!(distinct.len(), rows.len(), "{list}");
    assert!(rows.len() >= least as usize, "{list} has {} rows", rows.len());
}

#[tokio::test]
async fn each_list_gives_every_row_once_while_rows_are_added() {
    let model = ModelServer::start().await;
    let history = filled(&model).await;
    let mut last = ROWS;
    let mut add_rows = async || {
        history.fill(last + 1..=last + 2);
        last += 2;
    };
    // This one first, since a row that is added to an earlier day is not a newer one.
    let usage = "/api/usage?days=2000";
    let before = whole(&history, usage).await;
    let mut walked = pages(&history, usage, async || {}).await;
    walked.reverse();
    assert_distinct(&before, ROWS, usage);
    assert_eq!(walked.concat(), before);
    for (list, least) in [
        ("/api/tasks?", 2 * ROWS),
        ("/api/sessions?", ROWS),
        ("/api/session?name=long", ROWS),
        ("/api/audit?", ROWS),
        ("/api/audit?peer=laptop", RARE),
        ("/api/runs?", ROWS),
        ("/api/runs?trigger=schedule:rare", RARE),
        ("/api/memory?", ROWS),
        ("/api/memory?partition=rare", RARE),
        ("/api/memory/export?", ROWS),
    ] {
        let before = whole(&history, list).await;
        assert_distinct(&before, least, list);
        let mut walked = pages(&history, list, &mut add_rows).await;
        if list.starts_with("/api/session?") {
            walked.reverse();
        }
        assert_eq!(walked.concat(), before, "{list}");
    }
    // The batch has one row of its own.
    let mut places = Vec::new();
    loop {
        let path = format!("{}?after={}", history.batch_rows, places.last().unwrap_or(&0));
        let (rows, _) = history.page(&path).await;
        if rows.is_empty() {
            break;
        }
        places.extend(rows.iter().map(|row| row["row"].as_u64().unwrap()));
    }
    assert_eq!(places, Vec::from_iter(1..=u64::from(last) + 1));
}

#[tokio::test]
async fn usage_pages_by_any_groups_while_a_day_gains_rows() {
    let model = ModelServer::start().await;
    let history = filled(&model).await;
    for list in ["/api/usage?days=2000&by=model", "/api/usage?days=2000&by=day,model"] {
        let before = whole(&history, list).await;
        // Each sorts last in its day, and so belongs to a page that has been read.
        let add = "INSERT INTO usage SELECT max(day), 'main', 'z' || count(*), '', '', 0, 1, 1, 1, 0, 0, 0, 0
                   FROM usage";
        let add_row = async || history.database().execute_batch(add).unwrap();
        let mut walked = pages(&history, list, add_row).await;
        walked.reverse();
        assert_distinct(&before, 100, list);
        assert_eq!(walked.concat(), before, "{list}");
    }
}

#[tokio::test]
async fn a_session_that_grows_during_a_walk_keeps_its_place() {
    let model = ModelServer::start().await;
    let history = filled(&model).await;
    let names = |rows: Vec<Value>| each(&rows.into(), "name");
    let before = names(whole(&history, "/api/sessions?").await);
    let grow = async || {
        for session in ["short-1", "short-150", "short-300", "new"] {
            history.host.ask(json!({ "text": "hi", "session": session })).await;
        }
    };
    assert_eq!(names(pages(&history, "/api/sessions?", grow).await.concat()), before);
}

#[tokio::test]
async fn the_list_of_sessions_follows_their_blocks() {
    let model = ModelServer::start().await;
    let history = filled(&model).await;
    // A step with tools is stored, and then written over with its results.
    let steps = calls(json!([[["list_files", {}]], [["list_files", {}]]]));
    for text in [&steps, "hi", &steps] {
        history.host.ok(&["ask", "--session", "notes", text]).await;
    }
    let newest = async || history.page("/api/sessions?limit=1").await.0.remove(0);
    assert_eq!(newest().await["turns"], 3);
    let db = history.database();
    for change in [
        "SELECT 1",
        "DELETE FROM blocks WHERE task = (SELECT task FROM blocks ORDER BY id DESC LIMIT 1)",
        "INSERT OR REPLACE INTO blocks SELECT * FROM blocks WHERE id % 3 = 0",
        "DELETE FROM blocks WHERE id % 2 = 0",
        "DELETE FROM blocks WHERE session = 'notes'",
    ] {
        db.execute_batch(change).unwrap();
        let listed = whole(&history, "/api/sessions?").await;
        let listed = listed.iter().map(|row| json!([row["name"], row["turns"]]));
        let sql = "SELECT session, count(DISTINCT task) FROM blocks GROUP BY session, agent, owner
                   ORDER BY max(id) DESC";
        let mut grouped = db.prepare(sql).unwrap();
        let grouped = grouped.query_map([], |row| <(String, u64)>::try_from(row)).unwrap();
        assert!(listed.eq(grouped.map(|row| json!(row.unwrap()))), "after {change}");
    }
}

#[tokio::test]
async fn a_whole_name_is_found_among_many_that_start_with_it() {
    let model = ModelServer::start().await;
    let history = History::start(&model).await;
    history.host.ok(&["ask", "--session", "short", "the first"]).await;
    history.fill(1..=1200);
    assert_eq!(history.host.json(&["sessions", "show", "short"]).await[0]["content"], "the first");
    history.host.fails(&["sessions", "show", "short-"], "could be any of").await;
}

#[tokio::test]
async fn the_ledger_pages_by_peer_and_by_date() {
    let model = ModelServer::start().await;
    let history = History::start(&model).await;
    let History { host, laptop, .. } = &history;
    let desk = Node::start("desk", json!({})).await;
    desk.join(host).await;
    host.sees_online("desk", true).await;
    host.ok(&["credits", "give", "desk", "1"]).await;
    // More than two spans of 256 entries.
    for _ in 0..27 {
        join_all((0..10).map(|_| laptop.ask(json!({ "text": "hi" })))).await;
    }
    books_agree(laptop, host).await;
    let all = whole(&history, "/api/ledger?").await;
    assert_distinct(&all, 543, "the ledger");
    let time = |entry: &Value| entry["at"].as_str().unwrap().parse().unwrap();
    let since: hansa_protocol::Timestamp = time(&all[400]);
    let until = time(&all[100]);
    let only =
        |keep: &dyn Fn(&Value) -> bool| Vec::from_iter(all.iter().filter(|it| keep(it)).cloned());
    let lists = [
        (String::new(), all.clone()),
        ("peer=desk".into(), only(&|entry| entry["kind"] == "gift")),
        ("peer=laptop".into(), only(&|entry| entry["kind"] != "gift")),
        (format!("until={until}"), only(&|entry| time(entry) < until)),
        (format!("since={since}&until={until}"), only(&|it| (since..until).contains(&time(it)))),
    ];
    for (filter, wanted) in &lists {
        let add = async || drop(laptop.ask(json!({ "text": "hi" })).await);
        let walked = pages(&history, &format!("/api/ledger?{filter}"), add).await.concat();
        // An earlier walk may have added some.
        let known = walked.iter().skip_while(|entry| !all.contains(entry));
        assert!(known.eq(wanted), "{filter}");
    }
    // `before` still takes a time, and the cursor that replaces it keeps that time.
    let (first, next) = history.page(&format!("/api/ledger?before={until}&limit=1")).await;
    let rest = whole(&history, &format!("/api/ledger?before={}", next.unwrap())).await;
    assert_eq!([first, rest].concat(), lists[3].1);
}

#[tokio::test]
async fn a2a_lists_more_tasks_than_it_counts() {
    let model = ModelServer::start().await;
    let history = History::start(&model).await;
    history.fill(1..=1100);
    let fail =
        "UPDATE tasks SET report = json_set(report, '$.status', 'cancelled') WHERE rowid = 5";
    history.database().execute_batch(fail).unwrap();
    let mut last = 1100;
    for (filter, newest, total) in [
        (json!({}), Vec::from_iter((1..=1100).rev()), 1000),
        (json!({ "contextId": "rare" }), Vec::from_iter((1..=RARE).rev()), RARE),
        (json!({ "status": "TASK_STATE_CANCELED" }), vec![4], 0),
    ] {
        let mut params = merged(filter, json!({ "pageSize": 100 }));
        let mut ids = Vec::new();
        while params["pageToken"] != "" {
            let page = history.a2a_page(&params).await;
            assert_eq!(page["totalSize"].as_u64().unwrap_or(0), u64::from(total));
            ids.extend(page["tasks"].as_array().into_iter().flatten().map(|it| it["id"].clone()));
            params["pageToken"] = page["nextPageToken"].as_str().unwrap_or_default().into();
            last += 1;
            history.fill(last..=last);
        }
        assert_eq!(ids, Vec::from_iter(newest.iter().map(|i| format!("a{i:023x}"))));
    }
}

#[tokio::test]
async fn each_command_gives_the_command_for_its_next_page() {
    let model = ModelServer::start().await;
    let history = filled(&model).await;
    for command in [
        "tasks list",
        "sessions list",
        "sessions show long",
        "audit --peer laptop",
        "workflow list",
        "schedule history rare",
        "memory list",
        "ledger list --peer laptop --until 2200-01-01",
        "usage --days 2000",
    ] {
        let words = Vec::from_iter(command.split(' '));
        let both = history.host.json(&[&words[..], &["--limit", "2"]].concat()).await;
        let first = history.host.run(&[&words[..], &["--json", "--limit", "1"]].concat()).await;
        let hint = text(&first.stderr);
        // The test's own `--home` comes first.
        let next = hint.trim().strip_prefix("older: hansa --home ").expect(command);
        let second = history.host.run(&Vec::from_iter(next.split(' ').skip(1))).await;
        assert!(text(&second.stderr).matches("--before").count() <= 1);
        let mut rows = [first, second].map(|output| {
            serde_json::from_slice::<Value>(&output.stdout).expect(command)[0].clone()
        });
        if command.starts_with("usage") || command.starts_with("sessions show") {
            rows.reverse();
        }
        assert_eq!(json!(rows), both, "{command}");
    }
    assert_eq!(history.host.json(&["audit"]).await.as_array().unwrap().len(), 50);
    let whole = history.host.run(&["sessions", "export", "long"]).await;
    assert_eq!(text(&whole.stdout).lines().count(), ROWS as usize);
    assert_eq!(text(&whole.stderr), "");
}

#[tokio::test]
async fn no_cursor_or_limit_breaks_a_list() {
    let model = ModelServer::start().await;
    let history = filled(&model).await;
    let most = i64::MAX;
    for list in [
        "tasks?",
        "sessions?",
        "session?name=long",
        "audit?",
        "runs?",
        "memory?",
        "ledger?",
        "usage?",
    ] {
        let status = async |query: &str| {
            let request = history.host.api(Method::GET, &format!("/api/{list}&{query}"));
            request.send().await.unwrap().status().as_u16()
        };
        for cursor in ["", "x", "-1", "1--1", "1-2-3", "99999999999999999999"] {
            assert_eq!(status(&format!("before={cursor}")).await, 400, "{list} {cursor}");
        }
        for cursor in ["0".into(), format!("{most}"), format!("{most}-{most}"), format!("1-{most}")]
        {
            assert!([200, 400].contains(&status(&format!("before={cursor}")).await), "{list}");
        }
        assert_eq!(history.page(&format!("/api/{list}&limit=0")).await, (Vec::new(), None));
    }
}
