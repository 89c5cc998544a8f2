//! Listing and exporting the ledger, and checking an export elsewhere.

use std::fs;

use serde_json::json;

use crate::support::{
    books_agree,
    model::ModelServer,
    node::{Node, text},
    pair,
};

#[tokio::test]
async fn an_export_verifies_with_no_home_and_any_change_to_it_is_named() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    for _ in 0..3 {
        client.ok(&["ask", "hello"]).await;
    }
    client.ok(&["credits", "give", "gpu", "1"]).await;
    books_agree(&client, &provider).await;
    let export = client.ok(&["ledger", "export"]).await;
    let lines: Vec<_> = export.lines().collect();
    let without = |gone: usize| [&lines[..gone], &lines[gone + 1..]].concat().join("\n");

    provider.ok(&["credits", "give", "laptop", "1"]).await;
    books_agree(&client, &provider).await;
    let later = client.ok(&["ledger", "export"]).await.lines().last().unwrap().to_owned();

    let (auditor, file) = (Node::new("auditor", json!({})).await, provider.path("export"));
    fs::remove_dir_all(auditor.home()).unwrap();
    for (edited, code, said) in [
        (export.clone(), 0, "all 7 entries verify"),
        (format!("\u{feff}\r\n{}", export.replace('\n', " \r\n\r\n")), 0, "all 7 entries verify"),
        (
            export.replace("\"amount_micro\":1000000", "\"amount_micro\":1"),
            1,
            "line 8: its field \"amount_micro\"",
        ),
        (export.replacen("\"laptop\"", "\"gpu\"", 1), 1, "\"host\" is not what was signed"),
        (without(3), 1, "entry 2 from gpu to laptop: it is number 3"),
        (without(7), 1, "it holds 6 entries, and 7 were exported"),
        (format!("{}\n{}", without(7), lines[1]), 1, "line 8: the entry is there twice"),
        (export.split_at(export.len() - 9).0.into(), 1, "line 8: the line is not JSON"),
        (export.replace("\"kind\":\"gift\",", ""), 1, "line 8: missing field `kind`"),
        (
            export.replace("\"kind\":\"gift\"", "\"kind\":\"x\",\"kind\":\"gift\""),
            1,
            "duplicate field",
        ),
        (format!("{}\n{later}", without(7)), 1, "not the ones that were exported"),
        (without(0), 1, "it is not a ledger"),
        (String::new(), 1, "it is empty"),
    ] {
        fs::write(&file, edited).unwrap();
        let output = auditor.run(&["ledger", "verify", file.to_str().unwrap()]).await;
        let all = text(&[output.stdout, output.stderr].concat());
        assert!(output.status.code() == Some(code) && all.contains(said), "{said}: {all}");
    }
    assert!(!auditor.home().exists());

    let sheet = provider.path("Books.CSV").display().to_string();
    assert_eq!(provider.json(&["ledger", "export", &sheet]).await["entries"], 8);
    assert!(fs::read_to_string(&sheet).unwrap().contains(",gift,laptop,gpu,4,"));
    provider.fails(&["ledger", "export", &sheet], "exists").await;
}

#[tokio::test]
async fn the_list_filters_by_peer_and_by_date() {
    let model = ModelServer::start().await;
    let (mut provider, client) = pair(&model).await;
    let other = Node::start("other", json!({})).await;
    other.join(&provider).await;
    client.ok(&["ask", "hello"]).await;
    books_agree(&client, &provider).await;
    provider.ok(&["credits", "give", "other", "1"]).await;

    provider.env.push(("TZ", "UTC".into()));
    let gift = provider.json(&["ledger", "list"]).await[0]["at"].as_str().unwrap().to_owned();
    let day = format!("{gift:.10}");
    for (filter, expected) in [
        (&["--peer", "laptop"][..], 2),
        (&["--since", &gift], 1),
        (&["--until", &gift], 2),
        (&["--peer", "other", "--since", &day, "--until", &day], 1),
        (&["--until", "2020-01-01"], 0),
    ] {
        let entries = provider.json(&[&["ledger", "list"], filter].concat()).await;
        assert_eq!(entries.as_array().unwrap().len(), expected, "{filter:?}");
    }
    let output = provider.run(&["ledger", "list", "--since", "01/02/2027"]).await;
    assert!(output.status.code() == Some(2) && text(&output.stderr).contains("2027-01-31"));
}
