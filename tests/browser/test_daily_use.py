"""What goes wrong in daily use: reloads, changes made elsewhere, and mistakes. Each test goes on from the last."""

import json
import os
import re

from playwright.sync_api import expect

PASTE = """(area) => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File(["low"], "pasted.txt"));
    area.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
}"""


def add_model(friend, url, model):
    friend.press("Add a model")
    friend.field("Provider").select_option("openai-compat")
    friend.field("Address").fill(url)
    friend.field("Model").fill(model)


def discard(friend):
    friend.page.keyboard.press("Escape")
    friend.submit("Discard")
    expect(friend.page.get_by_role("dialog")).to_have_count(0)


def test_a_model_is_tried_before_it_is_saved_and_replaces_none(friends):
    gpu, laptop, _ = friends
    gpu.go("Models")
    add_model(gpu, gpu.url, "scripted")
    gpu.press("Add model")
    expect(gpu.front.get_by_role("alert")).to_be_visible()
    assert gpu.hansa("config", "show", "models") == {}
    discard(gpu)
    for friend, model in [(gpu, "one/m"), (gpu, "two/m"), (laptop, "own")]:
        friend.go("Models")
        add_model(friend, os.environ["MODEL_URL"], model)
        friend.submit("Add model")
    assert [model["name"] for model in gpu.hansa("models")] == ["lab/one/m", "lab/two/m"]
    assert gpu.hansa("config", "show", "defaults.model") == "lab/one/m"


def test_the_share_form_starts_from_the_terms_in_force(friends):
    gpu, *others = friends
    gpu.hansa("federation", "create", "friends")
    for friend in others:
        friend.hansa("join", gpu.hansa("invite")["code"])
    gpu.hansa("share", "model", "lab/one/m", "--price", "50,70", "--with", "laptop", "--cached-percent", "5")
    gpu.press("Share lab/one/m")
    expect(gpu.field("FC for a million tokens out")).to_have_value("70")
    gpu.field("FC for a million tokens in").fill("0.0000001")
    gpu.press("Share")
    gpu.sees("more than six decimals")
    gpu.field("FC for a million tokens in").fill("60")
    gpu.field("o'neil").check()
    gpu.inspect("share")
    gpu.submit("Share")
    [share] = gpu.hansa("share")
    assert (sorted(share["with"]), share["cached_percent"]) == (["laptop", "o'neil"], 5)
    assert share["price"] == {"input_micro": 60_000_000, "output_micro": 70_000_000}

    gpu.press("Share lab/one/m")
    expect(gpu.field("o'neil")).to_be_checked()
    gpu.hansa("share", "model", "lab/one/m", "--with", "laptop")
    gpu.press("Share")
    gpu.sees("changed elsewhere")
    gpu.submit("Close")
    gpu.press("Pause sharing")
    gpu.submit("Pause")
    gpu.sees("serves no peer")
    expect(gpu.page.get_by_role("row", name="lab/one/m")).to_contain_text("per million tokens")
    gpu.inspect("models")
    gpu.press("Resume sharing")
    expect(gpu.page.get_by_text("serves no peer")).to_be_hidden()


def test_a_reload_keeps_the_model_the_answer_and_the_draft(friends):
    laptop = friends[1]
    laptop.hansa("config", "set", "defaults.model", "lab/one/m@gpu")
    laptop.go("Chat")
    laptop.field("Model").select_option("lab/own")
    laptop.field("Message").evaluate(PASTE)
    laptop.sees("pasted.txt")
    expect(laptop.say("hold the ferry")).to_contain_text("first half")
    laptop.field("Message").fill("cut")
    laptop.page.reload()
    expect(laptop.page.locator(".answer")).to_contain_text("first half")
    expect(laptop.page.locator(".said")).to_have_text("hold the ferryAttached: pasted.txt")
    expect(laptop.field("Message")).to_have_value("cut")
    laptop.field("Attach files").set_input_files({"name": "next.txt", "mimeType": "text/plain", "buffer": b"six"})
    laptop.press("Stop")
    expect(laptop.page.locator(".answer")).to_contain_text("cancelled · ran on laptop")

    expect(laptop.say("cut short")).to_contain_text("failed")
    laptop.page.reload()
    expect(laptop.page.locator(".turn").last).to_contain_text(re.compile("cut short.*next.txt.*The sum is.*failed"))
    laptop.press("Edit")
    laptop.field("Message").fill("Again")
    laptop.submit("Send")
    expect(laptop.page.locator(".answer").last).to_contain_text(
        re.compile("echo: Again.*next.txt.*ran on laptop", re.DOTALL)
    )
    laptop.press("Retry")
    laptop.go("Tasks")
    expect(laptop.page.get_by_role("button", name="Again")).to_have_count(2)
    laptop.go("Chat")
    expect(laptop.page.locator(".turn")).to_have_count(2)
    assert friends[0].hansa("tasks", "list") == []


def test_a_conversation_with_a_peers_agent_is_found_renamed_and_deleted(friends):
    gpu, laptop, _ = friends
    gpu.hansa("share", "agent", "main")
    laptop.go("Federation")
    laptop.sees("agent:main")
    laptop.go("Chat")
    laptop.press("New chat")
    laptop.sees("A new conversation")
    laptop.field("Agent").select_option("main@gpu")
    expect(laptop.say("Where is the lighthouse?")).to_contain_text("ran on gpu")
    laptop.page.reload()
    expect(laptop.field("Agent")).to_have_value("main@gpu")
    laptop.press("Rename")
    laptop.field("Title").fill("Lights")
    laptop.submit("Save")
    listed = laptop.page.get_by_role("complementary").get_by_role("link")
    expect(listed).to_contain_text(["Lights", "hold the ferry"])
    laptop.field("Search conversations").fill("again")
    expect(listed).to_have_count(1)
    listed.click()
    expect(laptop.field("Model")).to_have_value("lab/own")
    laptop.inspect("chat")
    laptop.press("Delete")
    laptop.submit("Delete")
    laptop.sees("None holds those words")
    expect(laptop.page.locator(".turn")).to_have_count(0)


def test_settings_are_saved_whole_and_not_over_a_change_made_elsewhere(friends):
    gpu = friends[0]
    gpu.go("Config")
    gpu.field("Most to earn in a day").fill("77")
    gpu.field("Longest answer, in tokens").fill("100")
    gpu.hansa("config", "set", "federation.economy.earn.maxDaily", "66")
    gpu.press("Save settings")
    gpu.sees("changed elsewhere, to 66")
    assert gpu.hansa("config", "show", "defaults.maxTokens") != 100
    gpu.press("Show what is in force")
    expect(gpu.field("Most to earn in a day")).to_have_value("66")

    gpu.hansa("schedule", "add", "news", "--cron", "0 8 29 2 *", "Any news?")
    gpu.go("Scheduler")
    gpu.press("Edit news")
    gpu.hansa("schedule", "remove", "news")
    gpu.hansa("schedule", "add", "news", "--cron", "0 9 29 2 *", "Any news?")
    gpu.field("Prompt").fill("Any tides?")
    gpu.press("Save")
    gpu.sees("changed elsewhere")
    discard(gpu)

    gpu.hansa("memory", "add", "Herring is dear.")
    entry = gpu.hansa("memory", "list")[0]["id"]
    gpu.go("Memory")
    gpu.press(f"Edit {entry}")
    gpu.field("Text").fill("Herring is cheap.")
    gpu.hansa("memory", "edit", entry, "--pin")
    gpu.press("Save")
    gpu.sees("changed elsewhere")
    discard(gpu)


def test_no_state_of_the_config_file_shows_a_secret(friends):
    gpu = friends[0]
    path, replies = gpu.home / "hansa.json5", []
    server = {"command": "false", "args": ["hush1"], "env": {"GITHUB_PAT": "hush2"}}
    gpu.hansa("config", "set", "mcp.servers.code", json.dumps(server))
    good = "// It was hush3.\n" + path.read_text()
    gpu.page.on("response", replies.append)
    gpu.go("Config")
    for text, shown in [(good.rstrip()[:-1], "cannot be parsed"), (good.replace("servers", "servres"), "did you mean")]:
        path.write_text(text)
        gpu.sees(shown)
    file = gpu.field("hansa.json5")
    expect(file).to_have_value(re.compile("servres"))
    file.fill(file.input_value().replace("servres", "servers"))
    gpu.press("Check and save")
    gpu.sees("Saved.")
    gpu.inspect("config")
    gpu.page.remove_listener("response", replies.append)
    assert path.read_text() == good
    assert not any("hush" in reply.text() for reply in replies if "/api/" in reply.url)


def test_a_key_its_usage_and_a_verdict(friends):
    laptop = friends[1]
    laptop.go("API keys")
    laptop.press("Make a key")
    laptop.field("Name").fill("editor")
    laptop.submit("Make key")
    key = laptop.field("Key").input_value()
    laptop.sees(f"OPENAI_BASE_URL={laptop.url}/v1")
    laptop.inspect("key")
    laptop.submit("Close")
    request = {"model": "lab/one/m", "messages": [{"role": "user", "content": "Hi"}]}
    headers = {"Authorization": f"Bearer {key}"}
    assert laptop.page.request.post(f"{laptop.url}/v1/chat/completions", data=request, headers=headers).ok
    laptop.press("Revoke editor")
    laptop.submit("Revoke")
    laptop.sees("No keys yet")
    laptop.go("Usage")
    laptop.field("By").select_option("key")
    expect(laptop.page.get_by_role("row", name="editor")).to_contain_text("0.00003 FC")
    laptop.inspect("usage")
    laptop.go("Spot checks")
    expect(laptop.page.get_by_role("row", name="lab/one/m on gpu")).to_contain_text("unchecked")
    laptop.press("Check evidence")
    laptop.field("File").set_input_files({"name": "a.evidence", "mimeType": "text/plain", "buffer": b"none"})
    laptop.press("Check")
    expect(laptop.front.get_by_role("alert")).to_contain_text("evidence")
    discard(laptop)


def test_files_are_added_downloaded_and_deleted_within_the_workspace(friends):
    laptop = friends[1]
    notes = laptop.home / "workspace/my notes"
    notes.mkdir()
    (notes / "key").symlink_to(laptop.home / "host.key")
    laptop.go("Files")
    laptop.page.get_by_role("link", name="my notes/").click()
    laptop.press("key")
    expect(laptop.page.locator("#toast .bad")).to_contain_text("my notes/key")
    for content, said in [(b"six", "Added."), (b"seven", "a file of that name")]:
        laptop.field("Add files").set_input_files({"name": "tides.txt", "mimeType": "text/plain", "buffer": content})
        laptop.sees(said)
    with laptop.page.expect_download() as download:
        laptop.press("tides.txt")
    assert download.value.path().read_text() == "six"
    laptop.inspect("files")
    laptop.press("Delete tides.txt")
    laptop.submit("Delete")
    expect(laptop.page.get_by_role("row", name="tides.txt")).to_have_count(0)
    assert [file.name for file in notes.iterdir()] == ["key"]


def test_a_commands_output_comes_as_it_runs_and_code_is_highlighted(friends):
    laptop = friends[1]
    laptop.hansa("config", "set", "agents", "[{ id: 'main', tools: { approval: [] } }]")
    laptop.go("Chat")
    command = "echo st''arted; until [ -e go ]; do sleep 0.05; done; echo ended"
    answer = laptop.say("call " + json.dumps([[["bash", {"command": command}]]]))
    expect(answer.locator(".output")).to_have_text("started")
    laptop.page.reload()
    expect(answer.locator(".output")).to_have_text("started")
    laptop.inspect("output")
    (laptop.home / "workspace/go").touch()
    expect(answer).to_contain_text(re.compile("started.ended.*ran on", re.DOTALL))

    answer = laptop.say('See\n```python\ndef tide(): return "<b>" # 6 if high\n```')
    expect(answer).to_contain_text("ran on")
    expect(answer.locator("pre span")).to_have_text(["def", "return", '"<b>"', "# 6 if high"])
    laptop.inspect("code")


def test_a_page_reads_only_what_changed_and_keeps_focus_selection_and_drafts(friends):
    gpu = friends[0]
    gpu.hansa("ask", "An early one")
    gpu.go("Tasks")
    early = gpu.page.get_by_role("button", name="An early one").element_handle()
    early.focus()
    early.select_text()
    asked = []
    gpu.page.on("request", lambda sent: asked.append(sent.url.split("/api/")[-1].split("?")[0]))
    gpu.hansa("key", "create", "unrelated")
    gpu.hansa("ask", "A later one")
    expect(gpu.page.get_by_role("row", name="A later one")).to_contain_text("done")
    assert set(asked) == {"tasks"}
    assert early.evaluate("(it) => it === document.activeElement && String(getSelection()) === it.textContent")

    gpu.go("Config")
    gpu.field("Longest answer, in tokens").fill("123")
    gpu.hansa("config", "set", "federation.maxConcurrentTasks", "7")
    expect(gpu.field("Peers\u2019 tasks at once")).to_have_value("7")
    expect(gpu.field("Longest answer, in tokens")).to_have_value("123")
    expect(gpu.field("Longest answer, in tokens")).to_be_focused()
    gpu.field("Default model").fill("lab/nonesuch")
    gpu.press("Save settings")
    gpu.sees("neither this host nor a peer has its model")
    gpu.go("Overview")
    expect(gpu.page.get_by_role("link", name="Health")).to_contain_text("1 warning")
    gpu.hansa("config", "set", "defaults.model", "lab/one/m")
    expect(gpu.page.get_by_role("link", name="Health")).to_contain_text("Good")
    gpu.hansa("pause")
    gpu.sees("press Resume")
    gpu.press("Resume")
    expect(gpu.page.get_by_role("link", name="Health")).to_contain_text("Good")


def test_a_task_leads_to_its_run_its_session_and_its_receipt_and_back(friends):
    laptop = friends[1]
    laptop.hansa("schedule", "add", "gulls", "--cron", "0 8 29 2 *", "--model", "lab/one/m", "Any gulls?")
    laptop.hansa("schedule", "run", "gulls")
    laptop.go("Tasks")
    laptop.press("Any gulls?")
    laptop.front.get_by_role("link", name="gulls").click()
    expect(laptop.page.get_by_role("heading", name="Run", level=1)).to_be_visible()
    laptop.page.locator("tbody").get_by_role("button").click()
    laptop.press("Receipt")
    laptop.front.get_by_role("link", name="Open its task").click()
    laptop.page.get_by_role("link", name="Open its messages").click()
    expect(laptop.page.locator(".transcript")).to_contain_text("echo: Any gulls?")
    laptop.press("Details")
    laptop.sees("gulls")
    laptop.submit("Close")


def test_a_failure_is_in_the_log_with_its_task(friends):
    laptop = friends[1]
    laptop.go("Chat")
    expect(laptop.say("cut")).to_contain_text("failed")
    laptop.go("Logs and audit")
    laptop.field("Only trouble").check()
    laptop.field("Find").fill("task failed")
    laptop.page.get_by_role("button", name="Task").first.click()
    expect(laptop.front).to_contain_text("failed")
    laptop.submit("Close")


def test_a_revoked_host_keeps_its_own_work_in_view(friends):
    gpu, laptop, _ = friends
    gpu.hansa("revoke", "laptop")
    laptop.go("Overview")
    laptop.sees("no longer a member")
    laptop.sees("Any gulls?")
    for title in ["Chat", "Models", "Credits", "Spot checks"]:
        laptop.go(title)
        expect(laptop.page.get_by_text("This cannot be shown")).to_have_count(0)


def test_logging_out_voids_a_link_and_asks_a_tab_with_a_draft_once(friends):
    gpu = friends[0]
    link, prompts, refused = gpu.hansa("web")["url"], [], []
    gpu.page.on("dialog", lambda prompt: (prompts.append(prompt), prompt.dismiss()))
    gpu.page.on("response", lambda reply: reply.status == 401 and refused.append(reply))
    gpu.go("Config")
    gpu.field("hansa.json5").press("x")
    other = gpu.page.context.new_page()
    other.goto(f"{gpu.url}/#/about")
    other.get_by_role("button", name="Log out everywhere").click()
    expect(other.locator("body")).to_contain_text("hansa web")
    other.goto(link)
    expect(other.locator("body")).to_contain_text("Not logged in")
    other.close()
    while len(refused) < 5:
        gpu.page.wait_for_event("response")
    assert len(prompts) == 1
